//! Project Wycheproof's cases, through the wrappers. Each test pins how many it ran.

use kwaay_primitives::{Secret, aead, ed25519, kem::Kem, signature::Scheme, x25519};
use wycheproof::{ByteString, TestResult, eddsa, mldsa_verify, mlkem, xdh};

#[derive(Debug, Default, PartialEq)]
struct Tally {
    accepted: usize,
    refused: usize,
}

impl Tally {
    #[track_caller]
    fn record(&mut self, case: usize, result: TestResult, accepted: bool) {
        assert_eq!(accepted, !result.must_fail(), "case {case}");
        *if accepted { &mut self.accepted } else { &mut self.refused } += 1;
    }
}

fn secret<const N: usize>(bytes: &[u8]) -> Option<Secret<N>> {
    bytes.try_into().ok().map(Secret::copy_of)
}

/// Whether the wrapper takes every input of the case. Whatever it then computes must be right.
fn run_ml_kem(kem: Kem, case: &mlkem::Test) -> Option<()> {
    let equal = |ours: &[u8], theirs: &Option<ByteString>| {
        assert!(theirs.as_ref().is_none_or(|theirs| ours == &theirs[..]), "case {}", case.tc_id);
    };
    let key = match (&case.seed, &case.decaps_key) {
        (Some(seed), _) => {
            let (key, public) = kem.from_seed(&secret(seed)?)?;
            equal(public.as_bytes(), &case.encaps_key);
            equal(key.export(), &case.decaps_key);
            key
        }
        (None, Some(key)) => kem.secret_key(key).ok()?,
        (None, None) => {
            // liboqs takes no coins, so only the check of the key can be compared. A key that
            // passes it must not fail later.
            let public = kem.public_key(case.encaps_key.as_ref().unwrap()).ok()?;
            public.encapsulate().unwrap();
            return Some(());
        }
    };
    if let Some(ciphertext) = &case.ct {
        equal(key.decapsulate(ciphertext).ok()?.expose(), &case.shared_secret);
    }
    Some(())
}

#[test]
fn ml_kem() {
    let mut tally = Tally::default();
    for name in mlkem::TestName::all() {
        for group in mlkem::TestSet::load(name).unwrap().test_groups {
            let kem = match group.parameter_set {
                mlkem::MlKemParameterSet::MlKem512 => Kem::ml_kem_512(),
                mlkem::MlKemParameterSet::MlKem768 => Kem::ml_kem_768(),
                mlkem::MlKemParameterSet::MlKem1024 => Kem::ml_kem_1024(),
            };
            for case in group.tests {
                tally.record(case.tc_id, case.result, run_ml_kem(kem, &case).is_some());
            }
        }
    }
    assert_eq!(tally, Tally { accepted: 1191, refused: 534 });
}

#[test]
fn ml_dsa() {
    let (mut tally, mut other_context) = (Tally::default(), 0);
    for (name, scheme) in [
        (mldsa_verify::TestName::MlDsa44Verify, Scheme::ml_dsa_44()),
        (mldsa_verify::TestName::MlDsa65Verify, Scheme::ml_dsa_65()),
        (mldsa_verify::TestName::MlDsa87Verify, Scheme::ml_dsa_87()),
    ] {
        for group in mldsa_verify::TestSet::load(name).unwrap().test_groups {
            for case in group.tests {
                let key = scheme.verifying_key(&group.pubkey);
                let accepted = key.and_then(|key| key.verify(&case.msg, &case.sig)).is_ok();
                if case.ctx.is_some_and(|context| !context.is_empty()) {
                    assert!(!accepted, "case {} is for another context", case.tc_id);
                    other_context += 1;
                } else {
                    tally.record(case.tc_id, case.result, accepted);
                }
            }
        }
    }
    assert_eq!((tally, other_context), (Tally { accepted: 221, refused: 389 }, 21));
}

/// RFC 7748 leaves low-order and non-canonical keys to the protocol, and this one refuses them.
#[test]
fn x25519() {
    let mut tally = Tally::default();
    for group in xdh::TestSet::load(xdh::TestName::X25519).unwrap().test_groups {
        for case in group.tests {
            let key = x25519::SecretKey::import(case.private_key[..].try_into().unwrap());
            let shared = x25519::PublicKey::from_bytes(&case.public_key).map(|public| {
                assert_eq!(key.diffie_hellman(&public).expose()[..], **case.shared_secret)
            });
            let unwanted = [xdh::TestFlag::ZeroSharedSecret, xdh::TestFlag::NonCanonicalPublic];
            let refuse = unwanted.iter().any(|flag| case.flags.contains(flag));
            let result = if refuse { TestResult::Invalid } else { case.result };
            tally.record(case.tc_id, result, shared.is_ok());
        }
    }
    assert_eq!(tally, Tally { accepted: 474, refused: 44 });
}

#[test]
fn ed25519() {
    let mut tally = Tally::default();
    for group in eddsa::TestSet::load(eddsa::TestName::Ed25519).unwrap().test_groups {
        let key = ed25519::VerifyingKey::from_bytes(&group.key.pk).unwrap();
        for case in group.tests {
            tally.record(case.tc_id, case.result, key.verify(&case.msg, &case.sig).is_ok());
        }
    }
    assert_eq!(tally, Tally { accepted: 88, refused: 63 });
}

#[test]
fn chacha20_poly1305() {
    use wycheproof::aead::{TestName, TestSet};

    let mut tally = Tally::default();
    let groups = TestSet::load(TestName::ChaCha20Poly1305).unwrap().test_groups;
    // The types rule out a nonce of another length.
    for group in groups.into_iter().filter(|group| group.nonce_size == 8 * aead::NONCE_LEN) {
        for case in group.tests {
            let (key, nonce) = (secret(&case.key).unwrap(), case.nonce[..].try_into().unwrap());
            let sealed = [&case.ct[..], &case.tag].concat();
            let opened = aead::open(&key, nonce, &case.aad, &sealed);
            tally.record(case.tc_id, case.result, opened.is_ok());
            if let Ok(plaintext) = opened {
                let mut ours = Vec::new();
                aead::seal(&key, nonce, &case.aad, &case.pt, &mut ours);
                assert_eq!((&plaintext, &ours), (&*case.pt, &sealed), "case {}", case.tc_id);
            }
        }
    }
    assert_eq!(tally, Tally { accepted: 256, refused: 60 });
}
