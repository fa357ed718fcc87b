//! The only module that knows which split-KEM a suite has. Each type here holds a key of either.

use bytes::Bytes;
use frodokex_plus::FrodoKexPlus;
use kwaay_primitives::Digest;
use kwaay_sparrow::Sparrow;
use kwaay_split_kem::{
    self as generic, BatchAborted, PublicKey, Receiver, Role, SECRET_KEY_LEN, Scheme, SecretKey,
    Seed, Sender,
};
pub(crate) use kwaay_split_kem::{CIPHERTEXT_LEN, Ciphertext, SharedKey};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use crate::DecodeError;
use crate::codec::Reader;

/// A suite's choice.
#[derive(Clone, Copy)]
pub(crate) enum SplitKem {
    FrodoKexPlus,
    Sparrow,
}

pub(crate) type ReceiverPublic = Public<Receiver>;
pub(crate) type ReceiverSecret = Secret<Receiver>;
pub(crate) type SenderPublic = Public<Sender>;
pub(crate) type SenderSecret = Secret<Sender>;

#[derive(Clone, Debug)]
pub(crate) enum Public<R: Role> {
    FrodoKexPlus(PublicKey<FrodoKexPlus, R>),
    Sparrow(PublicKey<Sparrow, R>),
}

#[derive(Debug)]
pub(crate) enum Secret<R: Role> {
    FrodoKexPlus(SecretKey<FrodoKexPlus, R>),
    Sparrow(SecretKey<Sparrow, R>),
}

/// Matches `$value` with one arm for each split-KEM. In `$body`, `$scheme` is that split-KEM, and
/// `$key` is what the variant holds, if it holds anything.
macro_rules! each {
    ($enum:ident, $value:expr, $scheme:ident $(($key:ident))? => $body:expr) => {
        match $value {
            $enum::FrodoKexPlus$(($key))? => {
                type $scheme = FrodoKexPlus;
                $body
            }
            $enum::Sparrow$(($key))? => {
                type $scheme = Sparrow;
                $body
            }
        }
    };
}

/// A split-KEM's place in the enums.
trait Variant: Scheme {
    fn public<R: Role>(key: PublicKey<Self, R>) -> Public<R>;
    fn secret<R: Role>(key: SecretKey<Self, R>) -> Secret<R>;
    /// Whoever brings two keys together has compared their suites.
    fn expect<R: Role>(key: &Public<R>) -> &PublicKey<Self, R>;
}

macro_rules! variants {
    ($($scheme:ident),*) => {$(
        impl Variant for $scheme {
            fn public<R: Role>(key: PublicKey<Self, R>) -> Public<R> {
                Public::$scheme(key)
            }

            fn secret<R: Role>(key: SecretKey<Self, R>) -> Secret<R> {
                Secret::$scheme(key)
            }

            fn expect<R: Role>(key: &Public<R>) -> &PublicKey<Self, R> {
                let Public::$scheme(key) = key else { unreachable!("the suites were compared") };
                key
            }
        }
    )*};
}
variants!(FrodoKexPlus, Sparrow);

impl SplitKem {
    /// A key pair for each seed.
    pub fn key_pairs<R: Role>(self, seeds: &[Seed]) -> Vec<(Secret<R>, Public<R>)> {
        each!(SplitKem, self, S => {
            let pairs = SecretKey::<S, R>::from_seeds(seeds).into_iter();
            pairs.map(|(secret, public)| (S::secret(secret), S::public(public))).collect()
        })
    }

    /// Reads a public key from a reader of `buffer`, which the key then shares.
    pub fn read_public<R: Role>(
        self,
        reader: &mut Reader<'_>,
        buffer: &Bytes,
    ) -> Result<Public<R>, DecodeError> {
        each!(SplitKem, self, S => {
            let bytes = buffer.slice_ref(reader.take(S::PUBLIC_KEY_LEN)?);
            Ok(S::public(PublicKey::from_shared(bytes)?))
        })
    }

    pub fn read_secret<R: Role>(self, reader: &mut Reader<'_>) -> Result<Secret<R>, DecodeError> {
        let bytes = reader.take(SECRET_KEY_LEN)?;
        each!(SplitKem, self, S => Ok(S::secret(SecretKey::import(bytes)?)))
    }
}

impl<R: Role> Public<R> {
    pub fn as_bytes(&self) -> &[u8] {
        each!(Public, self, S(key) => PublicKey::<S, R>::as_bytes(key))
    }

    pub fn fingerprint(&self) -> &Digest {
        each!(Public, self, S(key) => PublicKey::<S, R>::fingerprint(key))
    }
}

impl SenderPublic {
    /// A fresh receiver key pair, a ciphertext that it accepts as this sender's, and their key.
    pub fn simulate(
        &self,
        rng: &mut impl CryptoRng,
    ) -> ((ReceiverSecret, ReceiverPublic), (SharedKey, Ciphertext)) {
        each!(Public, self, S(sender) => {
            let (secret, public, ciphertext, key) = generic::simulate(sender, rng);
            ((S::secret(secret), S::public(public)), (key, ciphertext))
        })
    }
}

impl<R: Role> Secret<R> {
    pub fn export(&self) -> Zeroizing<[u8; SECRET_KEY_LEN]> {
        each!(Secret, self, S(key) => SecretKey::<S, R>::export(key))
    }

    pub fn fingerprint(&self) -> &Digest {
        each!(Secret, self, S(key) => SecretKey::<S, R>::fingerprint(key))
    }
}

impl SenderSecret {
    pub fn encapsulate(self, receiver: &ReceiverPublic) -> (SharedKey, Ciphertext) {
        each!(Secret, self, S(key) => key.encapsulate(S::expect(receiver)))
    }
}

impl ReceiverSecret {
    /// Every key or none, on the threads of the current pool if `parallel`.
    pub fn decapsulate_batch<'a>(
        self,
        entries: impl Iterator<Item = (&'a SenderPublic, &'a Ciphertext)>,
        parallel: bool,
    ) -> Result<Vec<SharedKey>, BatchAborted> {
        each!(Secret, self, S(key) => {
            let entries: Vec<_> = entries.map(|(from, sent)| (S::expect(from), sent)).collect();
            if parallel {
                key.par_decapsulate_batch(&entries)
            } else {
                key.decapsulate_batch(&entries)
            }
        })
    }
}
