//! Falcon-512 keys. `fn-dsa-kgen` has the fastest key generation that we know of, which is most of
//! HKKP's cost; `falcon-rs` alone exposes preimage sampling.

use falcon::falcon::{
    falcon_expandedkey_size, falcon_tmpsize_expandpriv, falcon_tmpsize_signtree,
    falcon_tmpsize_verify,
};
use falcon::fpr::{Fpr, fpr_of};
use falcon::{codec, sign, vrfy};
use fn_dsa_kgen::{KeyPairGenerator, KeyPairGenerator512, sign_key_size, vrfy_key_size};

use super::poly::{LOG_N, N, Reduced, Short, stream};
use crate::Error;

/// The length of a public key: 512 coefficients of 14 bits.
pub const PUBLIC_KEY_LEN: usize = 896;

/// A ring member's public key, `h = g/f`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    encoded: Vec<u8>,
    pub(super) h: Reduced,
}

impl PublicKey {
    /// Reads a key, refusing coefficients that are not reduced.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut h = [0; N];
        if bytes.len() != PUBLIC_KEY_LEN || codec::modq_decode(&mut h, LOG_N, bytes) == 0 {
            return Err(Error::Malformed("ring key"));
        }
        Ok(Self { encoded: bytes.to_vec(), h })
    }

    /// Its encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }
}

/// A ring member's secret: the short polynomials `f`, `g` and `F`.
pub struct Trapdoor {
    short: [[i8; N]; 3],
    public: PublicKey,
}

impl Trapdoor {
    /// Makes a key pair.
    pub fn generate() -> Self {
        let (mut secret, mut unused) = ([0; sign_key_size(LOG_N)], [0; vrfy_key_size(LOG_N)]);
        let rng = &mut rand_core_06::OsRng;
        KeyPairGenerator512::default().keygen(LOG_N, rng, &mut secret, &mut unused);

        // FN-DSA's secret key is a header byte, then f, g and F. Its public key is transformed,
        // so h is computed again here.
        let mut rest = &secret[1..];
        let short @ [f, g, _] = [6, 6, 8].map(|bits| {
            let mut poly = [0; N];
            let used = fn_dsa_comm::codec::trim_i8_decode(rest, &mut poly, bits);
            rest = &rest[used.expect("the key was encoded just now")..];
            poly
        });
        let (mut h, mut encoded) = ([0; N], vec![0; PUBLIC_KEY_LEN]);
        let invertible = with_scratch(falcon_tmpsize_verify(LOG_N), |scratch| {
            vrfy::compute_public(&mut h, &f, &g, LOG_N, scratch)
        });
        assert!(invertible, "key generation picks an invertible f");
        codec::modq_encode(Some(&mut encoded), &h, LOG_N);
        Self { short, public: PublicKey { encoded, h } }
    }

    /// Its public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Computes the sampling tree once, which makes each signature faster.
    pub fn expand(&self) -> SigningKey {
        let ([f, g, big_f], mut big_g) = (&self.short, [0; N]);
        let mut tree = vec![fpr_of(0); falcon_expandedkey_size(LOG_N) / size_of::<Fpr>()];
        with_scratch(falcon_tmpsize_expandpriv(LOG_N), |scratch| {
            let solved = vrfy::complete_private(&mut big_g, f, g, big_f, LOG_N, scratch);
            assert!(solved, "key generation solves the NTRU equation with a short G");
            sign::expand_privkey(&mut tree, f, g, big_f, &big_g, LOG_N, scratch);
        });
        SigningKey { tree, public: self.public.clone() }
    }
}

/// A [`Trapdoor`] that is ready to sign.
pub struct SigningKey {
    tree: Vec<Fpr>,
    pub(super) public: PublicKey,
}

impl SigningKey {
    /// A Gaussian `u` for which `target − h·u` is short too.
    pub(super) fn preimage(&self, target: &Reduced) -> Short {
        let (mut u, mut coins) = ([0; N], stream(&rand::random::<[u8; 32]>()));
        with_scratch(falcon_tmpsize_signtree(LOG_N), |scratch| {
            sign::sign_tree(&mut u, &mut coins, &self.tree, target, LOG_N, scratch);
        });
        u
    }
}

/// Lends `len` bytes that are aligned for floating-point numbers, as Falcon's routines require.
fn with_scratch<T>(len: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
    let mut bytes = vec![0; len + align_of::<Fpr>()];
    let start = bytes.as_ptr().align_offset(align_of::<Fpr>());
    work(&mut bytes[start..])
}
