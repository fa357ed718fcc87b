//! The wrappers against their definitions.

use kwaay_primitives::merkle::{Tree, root_from_path};
use kwaay_primitives::{Domain, Error, Secret, aead, ed25519, kem::Kem, signature::Scheme, x25519};
use sha2::{Digest, Sha256};

/// The recursive definition in RFC 9162, section 2.1.1.
fn rfc_root(leaves: &[[u8; 1]]) -> [u8; 32] {
    if let [leaf] = leaves {
        return Sha256::digest([0, leaf[0]]).into();
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    Sha256::digest([&[1][..], &rfc_root(left), &rfc_root(right)].concat()).into()
}

#[test]
fn every_merkle_path_leads_to_the_rfc_root_and_no_other_does() {
    assert!(Tree::new([[0u8; 0]; 0]).is_none());
    for count in 1..=33 {
        let leaves: Vec<_> = (0..count as u8).map(|leaf| [leaf]).collect();
        let tree = Tree::new(&leaves).unwrap();
        assert_eq!(tree.root(), rfc_root(&leaves));
        for (index, leaf) in leaves.iter().enumerate() {
            let path = tree.path(index);
            for claimed in 0..2 * count {
                let root = root_from_path(leaf, claimed, count, &path);
                assert_eq!(root == Some(tree.root()), claimed == index);
            }
            let longer = [&path[..], &[[0; 32]]].concat();
            assert_eq!(root_from_path(leaf, index, count, &longer), None);
            if let Some((_, shorter)) = path.split_last() {
                assert_eq!(root_from_path(leaf, index, count, shorter), None);
            }
        }
    }
}

#[test]
fn labelled_hashes_match_pythons_hashlib() {
    let (domain, fields) = (Domain::new("d"), [&b"ab"[..], b""]);
    assert_eq!(domain.encode("p", &fields), b"\0\0\0\x01d\0\0\0\x01p\0\0\0\x02ab\0\0\0\0");
    assert_eq!(
        hex::encode(domain.digest("p", &fields)),
        "6bd7dfa072d60075eaa09f56934f023108bac7fa83d6f6ef610ac1e43ec54c11"
    );
    assert_eq!(
        hex::encode(domain.xof::<16>("p", &fields).expose()),
        "bd9a3958e688be5e0f6e7e6dca65da6d"
    );
    assert_eq!(
        hex::encode(domain.kdf::<16>("p", b"salt", &fields).expose()),
        "eaca6985d3591f21ea5680921195a565"
    );
}

#[test]
fn ml_kem_agrees_and_refuses_unreduced_keys() {
    for kem in [Kem::ml_kem_512(), Kem::ml_kem_768(), Kem::ml_kem_1024()] {
        let seed = Secret::copy_of(&[7; 64]);
        let (_, public) = kem.from_seed(&seed).unwrap();
        let (shared, ciphertext) =
            kem.public_key(public.as_bytes()).unwrap().encapsulate().unwrap();
        let (secret, _) = kem.from_seed(&seed).unwrap();
        assert_eq!(secret.decapsulate(&ciphertext).unwrap(), shared);
        assert!(matches!(secret.decapsulate(&ciphertext[1..]), Err(Error::Length { .. })));

        for (packed, valid) in
            [([0, 0x0d, 0xd0], true), ([1, 0x0d, 0], false), ([0, 0x10, 0xd0], false)]
        {
            let mut bytes = public.as_bytes().to_vec();
            bytes[kem.public_key_len() - 35..][..3].copy_from_slice(&packed);
            assert_eq!(kem.public_key(&bytes).is_ok(), valid);
        }
    }
}

#[test]
fn signatures_have_one_length_and_bind_the_message() {
    for scheme in [Scheme::ml_dsa_44(), Scheme::falcon_512()] {
        let (secret, public) = scheme.generate();
        let signature = public.signing_key(secret.export()).unwrap().sign(b"message");
        assert_eq!(public.verify(b"message", &signature), Ok(()));
        assert_eq!(public.verify(b"massage", &signature), Err(Error::BadSignature));
        let short = &signature[..signature.len() - 1];
        assert!(matches!(public.verify(b"message", short), Err(Error::Length { .. })));
        assert!(public.signing_key(&vec![0; scheme.secret_key_len()]).is_err());
        assert!(public.signing_key(scheme.generate().0.export()).is_err());
    }

    let key = ed25519::SigningKey::import(&[1; 32]);
    assert_eq!(key.verifying_key().verify(b"message", &key.sign(b"message")), Ok(()));
    assert!(key.verifying_key().verify(b"massage", &key.sign(b"message")).is_err());
}

#[test]
fn x25519_agrees_and_refuses_low_order_and_second_encodings() {
    let (a, b) = (x25519::SecretKey::import(&[1; 32]), x25519::SecretKey::import(&[2; 32]));
    assert_eq!(a.diffie_hellman(&b.public_key()), b.diffie_hellman_by_libsodium(&a.public_key()));
    for refused in [
        "0000000000000000000000000000000000000000000000000000000000000000",
        "0100000000000000000000000000000000000000000000000000000000000000",
        "e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800",
        "5f9c95bca3508c24b1d0b1559c83ef5b04445cc4581c8e86d8224eddd09f1157",
        "ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        "edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        "0900000000000000000000000000000000000000000000000000000000000080",
    ] {
        assert!(x25519::PublicKey::from_bytes(&hex::decode(refused).unwrap()).is_err());
    }
}

#[test]
fn the_cipher_appends_and_authenticates() {
    let (key, nonce) = (Secret::copy_of(&[3; 32]), [4; 12]);
    let mut output = b"head".to_vec();
    aead::seal(&key, &nonce, b"about", b"text", &mut output);
    let sealed = output.strip_prefix(b"head").unwrap();
    assert_eq!(aead::open(&key, &nonce, b"about", sealed).unwrap(), b"text");
    assert_eq!(aead::open(&key, &nonce, b"other", sealed), Err(Error::BadCiphertext));
    assert_eq!(aead::open(&key, &nonce, b"about", &sealed[..3]), Err(Error::BadCiphertext));
    assert_eq!(format!("{key:?}"), "Secret(..)");
}
