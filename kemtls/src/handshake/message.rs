//! Handshake messages: TLS 1.3's four-byte header around bodies of our own.

use kwaay_primitives::Digest;

use crate::{Certificate, Error};

/// The type and a 24-bit length.
pub(crate) const HEADER_LEN: usize = 4;

/// Opens both hellos, where TLS has its `legacy_version`: "K", and the format's version.
const VERSION: [u8; 2] = [b'K', 1];

const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const ENCRYPTED_EXTENSIONS: u8 = 8;
const CERTIFICATE: u8 = 11;
const CERTIFICATE_REQUEST: u8 = 13;
const FINISHED: u8 = 20;
const KEM_CIPHERTEXT: u8 = 240;

pub(super) enum Message<'a> {
    ClientHello {
        random: &'a [u8; 32],
        kem: &'a [u8],
        key: &'a [u8],
        pdk: Option<PdkOffer<'a>>,
    },
    ServerHello {
        random: &'a [u8; 32],
        ciphertext: &'a [u8],
        pdk: bool,
    },
    EncryptedExtensions,
    CertificateRequest,
    Certificate(Certificate),
    /// The papers' ClientKemCiphertext and ServerKemCiphertext.
    KemCiphertext(&'a [u8]),
    Finished(&'a Digest),
}

/// The paper's `ext_pdk`.
pub(super) struct PdkOffer<'a> {
    /// Of the whole certificate, where the paper hashes its key, so that the transcript also
    /// holds the server's name.
    pub fingerprint: &'a Digest,
    pub ciphertext: &'a [u8],
    /// The length of the Certificate message that follows under the early key, or zero.
    pub early_len: usize,
}

impl<'a> Message<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut outer = Reader(bytes);
        let [kind] = *outer.array()?;
        let mut body = Reader(outer.vector()?);
        outer.finish()?;
        let message = match kind {
            CLIENT_HELLO => Self::ClientHello {
                random: body.hello()?,
                kem: body.vector()?,
                key: body.vector()?,
                pdk: body.flag()?.then(|| body.offer()).transpose()?,
            },
            SERVER_HELLO => Self::ServerHello {
                random: body.hello()?,
                ciphertext: body.vector()?,
                pdk: body.flag()?,
            },
            ENCRYPTED_EXTENSIONS => Self::EncryptedExtensions,
            CERTIFICATE_REQUEST => Self::CertificateRequest,
            CERTIFICATE => Self::Certificate(Certificate::from_bytes(body.rest())?),
            KEM_CIPHERTEXT => Self::KemCiphertext(body.rest()),
            FINISHED => Self::Finished(body.array()?),
            _ => return Err(Error::Unexpected("type of handshake message")),
        };
        body.finish()?;
        Ok(message)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.crypto_len() + 512);
        out.extend_from_slice(&[0; HEADER_LEN]);
        out[0] = match self {
            Self::ClientHello { random, kem, key, pdk } => {
                put(&mut out, &[&VERSION, *random, &u24(kem.len()), kem, &u24(key.len()), key]);
                out.push(pdk.is_some().into());
                if let Some(PdkOffer { fingerprint, ciphertext, early_len }) = pdk {
                    let len = u24(ciphertext.len());
                    put(&mut out, &[*fingerprint, &len, ciphertext, &u24(*early_len)]);
                }
                CLIENT_HELLO
            }
            Self::ServerHello { random, ciphertext, pdk } => {
                put(&mut out, &[&VERSION, *random, &u24(ciphertext.len()), ciphertext]);
                out.push((*pdk).into());
                SERVER_HELLO
            }
            Self::EncryptedExtensions => ENCRYPTED_EXTENSIONS,
            Self::CertificateRequest => CERTIFICATE_REQUEST,
            Self::Certificate(certificate) => {
                out.extend_from_slice(certificate.as_bytes());
                CERTIFICATE
            }
            Self::KemCiphertext(ciphertext) => {
                out.extend_from_slice(ciphertext);
                KEM_CIPHERTEXT
            }
            Self::Finished(tag) => {
                out.extend_from_slice(*tag);
                FINISHED
            }
        };
        let len = u24(out.len() - HEADER_LEN);
        out[1..HEADER_LEN].copy_from_slice(&len);
        out
    }

    /// The bytes of public keys, ciphertexts and signatures in it.
    pub fn crypto_len(&self) -> usize {
        match self {
            Self::ClientHello { key, pdk, .. } => {
                key.len() + pdk.as_ref().map_or(0, |offer| offer.ciphertext.len())
            }
            Self::ServerHello { ciphertext, .. } | Self::KemCiphertext(ciphertext) => {
                ciphertext.len()
            }
            Self::Certificate(certificate) => certificate.crypto_len(),
            Self::EncryptedExtensions | Self::CertificateRequest | Self::Finished(_) => 0,
        }
    }

    /// The error for receiving it out of turn.
    pub fn unexpected(&self) -> Error {
        Error::Unexpected(match self {
            Self::ClientHello { .. } => "ClientHello",
            Self::ServerHello { .. } => "ServerHello",
            Self::EncryptedExtensions => "EncryptedExtensions",
            Self::CertificateRequest => "CertificateRequest",
            Self::Certificate(_) => "Certificate",
            Self::KemCiphertext(_) => "KemCiphertext",
            Self::Finished(_) => "Finished",
        })
    }
}

/// The whole length of the message that `bytes` begins, once its header is there.
pub(crate) fn announced_len(bytes: &[u8]) -> Option<usize> {
    Some(HEADER_LEN + Reader(bytes.get(1..)?).u24().ok()?)
}

fn put(out: &mut Vec<u8>, parts: &[&[u8]]) {
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// No key or certificate comes near 16 MiB.
fn u24(value: usize) -> [u8; 3] {
    let [_, bytes @ ..] = (value as u32).to_be_bytes();
    bytes
}

const MALFORMED: Error = Error::Malformed("handshake message");

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Error> {
        let (array, rest) = self.0.split_first_chunk().ok_or(MALFORMED)?;
        self.0 = rest;
        Ok(array)
    }

    fn u24(&mut self) -> Result<usize, Error> {
        let [a, b, c] = *self.array()?;
        Ok(u32::from_be_bytes([0, a, b, c]) as usize)
    }

    fn vector(&mut self) -> Result<&'a [u8], Error> {
        let len = self.u24()?;
        self.0.split_off(..len).ok_or(MALFORMED)
    }

    fn flag(&mut self) -> Result<bool, Error> {
        match self.array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(MALFORMED),
        }
    }

    /// Checks the version and returns the random.
    fn hello(&mut self) -> Result<&'a [u8; 32], Error> {
        match *self.array()? {
            VERSION => self.array(),
            [b'K', found] => Err(Error::Version(found)),
            _ => Err(Error::NotKemtls),
        }
    }

    fn offer(&mut self) -> Result<PdkOffer<'a>, Error> {
        Ok(PdkOffer {
            fingerprint: self.array()?,
            ciphertext: self.vector()?,
            early_len: self.u24()?,
        })
    }

    fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    fn finish(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(MALFORMED) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frozen fixtures hold the other two: a ClientHello and a Certificate.
    #[test]
    fn version_1_keeps_its_bytes() {
        let hello = Message::ServerHello { random: &[7; 32], ciphertext: b"ct", pdk: true };
        let hello_bytes = [&b"\x02\0\0\x28K\x01"[..], &[7; 32], b"\0\0\x02ct\x01"].concat();
        for (message, bytes) in [
            (hello, hello_bytes),
            (Message::EncryptedExtensions, vec![8, 0, 0, 0]),
            (Message::CertificateRequest, vec![13, 0, 0, 0]),
            (Message::KemCiphertext(&[7]), vec![240, 0, 0, 1, 7]),
            (Message::Finished(&[7; 32]), [&[20, 0, 0, 32][..], &[7; 32]].concat()),
        ] {
            assert_eq!(message.encode(), bytes);
        }
    }
}
