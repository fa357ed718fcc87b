use shake::{ExtendableOutput, Shake256, Update, XofReader};

use crate::wipe::Wiped;

/// SHAKE256 of the scheme's name, a label and the input. It is read in parts.
pub(crate) struct Xof(shake::Shake256Reader);

impl Xof {
    pub(crate) fn new(label: &str, input: &[&[u8]]) -> Self {
        let mut shake = Shake256::default().chain("FrodoKEX+ v1 ").chain(label);
        for part in input {
            shake.update(part);
        }
        Self(shake.finalize_xof())
    }

    /// The next `LEN` bytes.
    pub(crate) fn take<const LEN: usize>(&mut self) -> Wiped<[u8; LEN]> {
        let mut bytes = Wiped::<[u8; LEN]>::blank();
        self.0.read(&mut *bytes);
        bytes
    }
}
