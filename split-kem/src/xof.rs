use shake::{ExtendableOutput, Shake256, Update, XofReader};

use crate::wipe::Wiped;

/// SHAKE256 of a scheme's domain, a label and the input. It is read in parts.
pub struct Xof(shake::Shake256Reader);

impl Xof {
    /// Absorbs all three, with nothing between them.
    pub fn new(domain: &str, label: &str, input: &[&[u8]]) -> Self {
        let mut shake = Shake256::default().chain(domain).chain(label);
        for part in input {
            shake.update(part);
        }
        Self(shake.finalize_xof())
    }

    /// The next `LEN` bytes.
    pub fn take<const LEN: usize>(&mut self) -> Wiped<[u8; LEN]> {
        let mut bytes = Wiped::<[u8; LEN]>::blank();
        self.read(&mut *bytes);
        bytes
    }

    fn read(&mut self, bytes: &mut [u8]) {
        self.0.read(bytes);
    }
}
