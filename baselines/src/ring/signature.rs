//! Signing, verifying and the encoding.

use falcon::{codec, common};
use kwaay_primitives::Error::BadSignature;

use super::poly::{self, LOG_N, N, Reduced, Short, centre, squared_norm, subtract_product};
use super::{PublicKey, SigningKey};
use crate::Error;
use crate::device::DOMAIN;
use crate::party::cut;

/// The length of a signature: both compressed polynomials and the salt.
pub const SIGNATURE_LEN: usize = 2 * SLOT_LEN + SALT_LEN;

const SLOT_LEN: usize = 626;
const SALT_LEN: usize = 24;

/// The most that `‖u₀‖² + ‖u₁‖² + ‖v‖²` may be.
const BOUND: i64 = 62_798_289;

impl SigningKey {
    /// Signs as one of the ring of this key and `other`.
    pub fn sign(&self, other: &PublicKey, message: &[u8]) -> Vec<u8> {
        loop {
            let salt: [u8; SALT_LEN] = rand::random();
            let theirs = poly::gaussian();
            let c = challenge([&self.public, other], message, &salt);
            let target = subtract_product(&c, &other.h, &theirs);
            let own = self.preimage(&target);
            let v = subtract_product(&target, &self.public.h, &own);
            let slots = in_ring_order([&self.public, other], [own, theirs]);
            if is_short(&slots, &v)
                && let Some(signature) = encode(&slots, &salt)
            {
                return signature;
            }
        }
    }
}

/// Checks that one of `ring`, given in either order, signed `message`.
pub fn verify(ring: [&PublicKey; 2], message: &[u8], signature: &[u8]) -> Result<(), Error> {
    let (slots, salt) = decode(signature)?;
    debug_assert!(encode(&slots, salt).is_some_and(|again| again == signature));
    let [first, second] = in_ring_order(ring, ring);
    let target = subtract_product(&challenge(ring, message, salt), &first.h, &slots[0]);
    let v = subtract_product(&target, &second.h, &slots[1]);
    if is_short(&slots, &v) { Ok(()) } else { Err(BadSignature.into()) }
}

/// Puts one item for each member in the order of their keys, which does not tell who signs.
fn in_ring_order<T>(ring: [&PublicKey; 2], [a, b]: [T; 2]) -> [T; 2] {
    if ring[0].as_bytes() <= ring[1].as_bytes() { [a, b] } else { [b, a] }
}

fn challenge(ring: [&PublicKey; 2], message: &[u8], salt: &[u8]) -> Reduced {
    let [first, second] = in_ring_order(ring, ring.map(PublicKey::as_bytes));
    let mut stream = poly::stream(&DOMAIN.digest("gandalf", &[message, first, second, salt]));
    let mut c = [0; N];
    common::hash_to_point_vartime(&mut stream, &mut c, LOG_N);
    c
}

fn is_short(slots: &[Short; 2], v: &Reduced) -> bool {
    slots.iter().chain([&centre(v)]).map(squared_norm).sum::<i64>() <= BOUND
}

/// `None` if a polynomial does not fit its slot.
fn encode(slots: &[Short; 2], salt: &[u8]) -> Option<Vec<u8>> {
    let mut signature = [&[0; 2 * SLOT_LEN][..], salt].concat();
    let fits = |(slot, u): (&mut [u8], &Short)| codec::comp_encode(Some(slot), u, LOG_N) != 0;
    signature.chunks_mut(SLOT_LEN).zip(slots).all(fits).then_some(signature)
}

/// Padding must be zero, so that a signature has one encoding.
fn decode(signature: &[u8]) -> Result<([Short; 2], &[u8]), Error> {
    let [first, second, salt] = cut("ring signature", signature, [SLOT_LEN, SLOT_LEN, SALT_LEN])?;
    let decompress = |slot: &[u8]| {
        let mut u = [0; N];
        let used = codec::comp_decode(&mut u, LOG_N, slot);
        let strict = used != 0 && slot[used..].iter().all(|&byte| byte == 0);
        strict.then_some(u).ok_or(Error::Malformed("ring signature"))
    };
    Ok(([decompress(first)?, decompress(second)?], salt))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ring::Trapdoor;
    use crate::ring::poly::SIGMA;

    fn members() -> [SigningKey; 2] {
        [(); 2].map(|()| Trapdoor::generate().expand())
    }

    #[test]
    fn either_member_signs_and_nobody_else() {
        let ([alice, bob], [carol, _]) = (members(), members());
        let ring = [&alice.public, &bob.public];
        for signature in [alice.sign(&bob.public, b"yes"), bob.sign(&alice.public, b"yes")] {
            assert_eq!(signature.len(), 1276);
            verify(ring, b"yes", &signature).unwrap();
            verify([ring[1], ring[0]], b"yes", &signature).unwrap();
            assert!(verify(ring, b"no", &signature).is_err());
            assert!(verify([ring[0], &carol.public], b"yes", &signature).is_err());
        }
        assert!(verify(ring, b"yes", &carol.sign(&bob.public, b"yes")).is_err());
    }

    /// Each bound is over seven standard errors wide, for 51,200 coefficients.
    #[test]
    fn both_slots_are_the_same_gaussian_whoever_signs() {
        let [alice, bob] = members();
        for (signer, other) in [(&alice, &bob), (&bob, &alice)] {
            let sign = |_| decode(&signer.sign(&other.public, b"who?")).unwrap().0;
            let signatures: Vec<_> = (0..100).map(sign).collect();
            for slot in 0..2 {
                let moment = |power| {
                    let values = signatures.iter().flat_map(|slots| slots[slot]);
                    let sum: f64 = values.map(|value| (f64::from(value) / SIGMA).powi(power)).sum();
                    sum / (signatures.len() * N) as f64
                };
                assert!(moment(1).abs() < 0.035, "mean {}", moment(1));
                assert!((moment(2) - 1.0).abs() < 0.045, "variance {}", moment(2));
                assert!((moment(4) - 3.0).abs() < 0.35, "kurtosis {}", moment(4));
            }
        }
    }

    /// Both signatures are well encoded and solve the equation; only the length of `v` differs.
    #[test]
    fn a_long_vector_fails() {
        let [alice, bob] = members();
        let ring = [&alice.public, &bob.public];
        let signature_with_offset = |offset: u16| {
            let (salt, zero) = ([7; SALT_LEN], [0; N]);
            let target = challenge(ring, b"m", &salt).map(|c| (c + offset) % poly::Q as u16);
            let attempt = |_| encode(&in_ring_order(ring, [alice.preimage(&target), zero]), &salt);
            (0..100).find_map(attempt).unwrap()
        };
        verify(ring, b"m", &signature_with_offset(100)).unwrap();
        let error = verify(ring, b"m", &signature_with_offset(350)).unwrap_err();
        assert!(matches!(error, Error::Primitive(BadSignature)));
    }

    #[test]
    fn a_signature_has_one_encoding() {
        let [alice, bob] = members();
        let ring = [&alice.public, &bob.public];
        let signature = alice.sign(&bob.public, b"m");
        for position in 0..SIGNATURE_LEN {
            let mut changed = signature.clone();
            changed[position] ^= 1;
            assert!(verify(ring, b"m", &changed).is_err(), "byte {position}");
            assert!(verify(ring, b"m", &signature[..position]).is_err());
        }
    }

    #[test]
    fn a_key_must_be_reduced() {
        assert!(PublicKey::from_bytes(&[0xff; 896]).is_err());
        assert!(PublicKey::from_bytes(&[0; 897]).is_err());
    }
}
