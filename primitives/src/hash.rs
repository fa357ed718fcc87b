use hkdf::SimpleHkdfExtract;
use sha2::{Digest as _, Sha256};
use sha3::Sha3_256;
use shake::{ExtendableOutput, Shake256, XofReader};
use zeroize::Zeroize;

use crate::Secret;

/// A SHA-256 digest of public data.
pub type Digest = [u8; 32];

/// A protocol, version and suite, whose hashes collide with no other's.
///
/// Every input is a list of fields, each behind its length as four big-endian bytes: the domain,
/// the purpose, and then the caller's.
#[derive(Clone, Copy, Debug)]
pub struct Domain(&'static str);

impl Domain {
    /// A domain such as `"K-Waay v1 hybrid"`.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// The encoded input itself, for a signature or as associated data.
    pub fn encode(self, purpose: &str, fields: &[&[u8]]) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(256);
        self.feed(purpose, fields, |bytes| encoded.extend_from_slice(bytes));
        encoded
    }

    /// SHA-256, for public data.
    pub fn digest(self, purpose: &str, fields: &[&[u8]]) -> Digest {
        let mut hash = Sha256::new();
        self.feed(purpose, fields, |bytes| hash.update(bytes));
        hash.finalize().into()
    }

    /// HKDF-SHA3-256 with the encoded input as key material and an empty `info`.
    pub fn kdf<const N: usize>(self, purpose: &str, salt: &[u8], secrets: &[&[u8]]) -> Secret<N> {
        const { assert!(N <= 255 * 32, "HKDF yields at most 255 blocks") };
        let mut extract = SimpleHkdfExtract::<Sha3_256>::new(Some(salt));
        self.feed(purpose, secrets, |bytes| extract.input_ikm(bytes));
        let (mut pseudorandom_key, hkdf) = extract.finalize();
        pseudorandom_key.as_mut_slice().zeroize();
        let mut output = Secret::zero();
        hkdf.expand(&[], output.expose_mut()).expect("the length is checked above");
        output
    }

    /// One SHAKE256 call.
    pub fn xof<const N: usize>(self, purpose: &str, fields: &[&[u8]]) -> Secret<N> {
        let mut shake = Shake256::default();
        self.feed(purpose, fields, |bytes| shake::Update::update(&mut shake, bytes));
        let mut output = Secret::zero();
        shake.finalize_xof().read(output.expose_mut());
        output
    }

    fn feed(self, purpose: &str, fields: &[&[u8]], mut sink: impl FnMut(&[u8])) {
        for field in [self.0.as_bytes(), purpose.as_bytes()].iter().chain(fields) {
            sink(&u32::try_from(field.len()).expect("fields are far below 4 GiB").to_be_bytes());
            sink(field);
        }
    }
}
