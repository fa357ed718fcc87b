//! The stages that TLS 1.3 lacks, rebuilt from HKDF, so that they cannot change unnoticed.

use hkdf::Hkdf;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::schedule::{EarlySecret, Side};
use crate::{Kem, SharedSecret};

fn expand(prk: &Hkdf<Sha256>, label: &str, context: &[u8]) -> [u8; 32] {
    let (label, mut output) = (format!("tls13 {label}"), [0; 32]);
    let info = [&[0, 32, label.len() as u8], label.as_bytes(), &[context.len() as u8], context];
    prk.expand(&info.concat(), &mut output).unwrap();
    output
}

fn next(prk: &Hkdf<Sha256>, secret: &SharedSecret) -> Hkdf<Sha256> {
    Hkdf::new(Some(&expand(prk, "derived", &Sha256::digest([]))), &secret.expose().concat())
}

#[test]
fn the_key_schedule_keeps_its_labels_and_its_order() {
    let [ephemeral, server, client] =
        [(); 3].map(|()| Kem::default().generate().1.encapsulate().unwrap().0);
    let hash = [7; 32];

    let authenticated =
        EarlySecret::new(None).into_handshake(&ephemeral).into_authenticated(&server);
    let expected = next(&next(&Hkdf::new(None, &[0; 32]), &ephemeral), &server);
    let traffic = authenticated.traffic(Side::Client, &hash);
    assert_eq!(*traffic.0.expose(), expand(&expected, "c ahs traffic", &hash));

    let pdk = EarlySecret::new(Some(&server)).into_handshake(&ephemeral);
    let expected_pdk = next(&Hkdf::new(None, &server.expose().concat()), &ephemeral);
    for (master, before) in [
        (authenticated.into_master(Some(&client)), expected),
        (pdk.into_pdk_master(Some(&client)), expected_pdk),
    ] {
        let key = expand(&next(&before, &client), "s finished", &[]);
        let tag = Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(hash).finalize();
        assert_eq!(master.finished(Side::Server, &hash)[..], tag.into_bytes()[..]);
    }
}
