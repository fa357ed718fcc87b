use crate::*;

#[test]
fn every_handshake_connects_and_says_what_ran() {
    for setup in Setup::all() {
        let Pair { mut client, mut server } = setup.connect();
        for info in [client.info().unwrap(), server.info().unwrap()] {
            assert_eq!((info.mode, info.mutual), (setup.mode, setup.mutual));
        }
        let seen = server.info().unwrap().peer_certificate.as_ref();
        assert_eq!(seen.and_then(Certificate::common_name), setup.mutual.then_some("alice"));
        client.send(b"question").unwrap();
        server.receive(&client.take_outgoing()).unwrap();
        assert_eq!(server.take_received(), b"question");
        server.send(b"answer").unwrap();
        client.receive(&server.take_outgoing()).unwrap();
        assert_eq!(client.take_received(), b"answer");

        // Whatever ran, the certificate that it leaves behind makes the next handshake PDK.
        let known = client.info().unwrap().peer_certificate.clone();
        assert_eq!(Setup { known, ..setup }.connect().client.info().unwrap().mode, Mode::Pdk);
    }
}

/// "More efficient post-quantum KEMTLS with pre-distributed public keys", Table 1. It prints 9,554
/// for mutual KEMTLS, but its parts sum to 9,544.
#[test]
fn cryptographic_bytes_equal_the_papers() {
    let (authority, kem) = (authority(), "ML-KEM-512".parse().unwrap());
    for (mode, mutual, expected) in [
        (Mode::Kemtls, false, 5_556),
        (Mode::Kemtls, true, 9_544),
        (Mode::Pdk, false, 2_336),
        (Mode::Pdk, true, 6_324),
    ] {
        let mut pair = Setup::with(&authority, kem, kem, mode, mutual).start();
        let mut total = 0;
        while !pair.client.outgoing().is_empty() {
            pair.round_trip(|bytes| {
                total += bytes.len();
                bytes
            });
        }
        println!("{mode}, mutual {mutual}: {total} bytes in all");
        assert_eq!(pair.client.info().unwrap().crypto_bytes, expected);
        assert_eq!(pair.server.info().unwrap().crypto_bytes, expected);
        assert!((expected..expected + 1_100).contains(&total), "{total}");
    }
}

#[test]
fn round_trips_until_the_answer() {
    for setup in Setup::all() {
        for implicit in [false, true] {
            let client = setup.client.clone().with_implicit_send(implicit);
            let mut pair = Setup { client, ..setup.clone() }.start();
            let mut trips = 0;
            while !pair.client.can_send() {
                assert_eq!(pair.client.send(b"early"), Err(Error::NotWritable));
                pair.round_trip(|bytes| bytes);
                trips += 1;
            }
            let pdk = setup.mode == Mode::Pdk;
            let stage = if implicit && !pdk { Stage::Implicit } else { Stage::Complete };
            assert_eq!(pair.client.stage(), stage);
            let expected = if pdk { 1 } else { 1 + u8::from(setup.mutual) + u8::from(!implicit) };
            assert_eq!(trips, expected, "{setup:?}");

            pair.client.send(b"question").unwrap();
            pair.server.receive(&pair.client.take_outgoing()).unwrap();
            pair.server.send(b"answer").unwrap();
            pair.client.receive(&pair.server.take_outgoing()).unwrap();
            assert_eq!(pair.client.take_received(), b"answer");
        }
    }
}

#[test]
fn every_kem_serves_as_key_exchange_and_in_certificates() {
    let (authority, usual) = (authority(), Kem::default());
    let test = || {
        for kem in Kem::all() {
            assert_eq!(kem.to_string().to_lowercase().parse::<Kem>().unwrap(), kem);
            for (exchange, long_term, mode) in [(kem, usual, Mode::Kemtls), (usual, kem, Mode::Pdk)]
            {
                let mut setup = Setup::with(&authority, exchange, long_term, mode, true);
                setup.server = setup.server.with_max_message_len(2 << 20);
                let pair = setup.connect();
                let info = pair.server.info().unwrap();
                assert_eq!(info.key_exchange, exchange);
                assert_eq!(info.peer_certificate.as_ref().unwrap().kem(), long_term);
            }
        }
    };
    // Classic McEliece makes its keys on the stack.
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, test).unwrap().join().unwrap());
}

#[test]
fn the_default_handshakes_fit_a_small_stack() {
    let test = || Setup::all().for_each(|setup| drop(setup.connect()));
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_server_accepts_only_its_key_exchanges() {
    let mut setup = Setup::new(Mode::Kemtls, false);
    setup.client = setup.client.with_key_exchange(" ml-kem-512 ".parse().unwrap());
    let expected =
        (Error::Alert(Alert::HANDSHAKE_FAILURE), Error::UnsupportedKem("ML-KEM-512".into()));
    assert_eq!(setup.start().run().errors(), expected);
}

#[test]
fn a_client_without_a_required_certificate_gets_nowhere() {
    for mode in [Mode::Kemtls, Mode::Pdk, Mode::Fallback] {
        let mut setup = Setup::new(mode, false);
        setup.server = setup.server.require_client_certificates(authority().roots());
        let (client, server) = setup.start().run().errors();
        let expected = [Error::CertificateRequired, Error::Alert(Alert::CERTIFICATE_REQUIRED)];
        assert!(expected.contains(&client) && expected.contains(&server), "{client}; {server}");
    }
}

#[test]
fn a_certificate_that_is_not_required_is_ignored() {
    let credentials = authority().issue_client("alice", Kem::default(), always()).unwrap();
    for mode in [Mode::Kemtls, Mode::Pdk, Mode::Fallback] {
        let mut setup = Setup::new(mode, false);
        setup.client = setup.client.with_credentials(credentials.clone());
        let Pair { client, server } = setup.connect();
        let (client, server) = (client.info().unwrap(), server.info().unwrap());
        assert_eq!((client.mode, client.mutual, server.mutual), (mode, false, false));
        assert_eq!(server.peer_certificate, None);
    }
}

#[test]
fn a_replayed_pdk_hello_yields_no_application_data() {
    for mutual in [false, true] {
        let setup = Setup::new(Mode::Pdk, mutual);
        let mut pair = setup.start();
        let hello = pair.client.outgoing().to_vec();
        pair.round_trip(|bytes| bytes);
        pair.client.send(b"pay").unwrap();
        let rest = pair.client.take_outgoing();
        pair.server.receive(&rest).unwrap();
        assert_eq!(pair.server.take_received(), b"pay");

        let mut server = setup.start().server;
        server.receive(&hello).unwrap();
        assert_eq!(server.send(b"secret"), Err(Error::NotWritable));
        assert!(server.info().is_none());
        assert_eq!(server.receive(&rest), Err(Error::BadRecord));
        assert_eq!(server.take_received(), b"");
    }
}

#[test]
fn no_certificate_travels_in_the_clear() {
    for setup in Setup::all() {
        let mut pair = setup.start();
        while !pair.client.outgoing().is_empty() {
            pair.round_trip(|bytes| {
                let text = String::from_utf8_lossy(&bytes);
                assert!(!text.contains("alice") && !text.contains(NAME));
                bytes
            });
        }
    }
}
