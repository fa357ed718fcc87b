use crate::*;

fn serving(authority: &Authority, credentials: Credentials, pdk: bool) -> Setup {
    Setup {
        client: ClientConfig::new(authority.roots()),
        known: pdk.then(|| credentials.certificate().clone()),
        server: ServerConfig::new(credentials),
        mode: if pdk { Mode::Pdk } else { Mode::Kemtls },
        mutual: false,
    }
}

/// The errors of the side that finds `fault`, and of its peer.
fn refusal(fault: CertificateError, alert: Alert) -> (Error, Error) {
    (Error::Certificate(fault), Error::Alert(alert))
}

fn period(first_day: u32, last_day: u32) -> Validity {
    let day = |number| SystemTime::UNIX_EPOCH + number * DAY;
    Validity::new(day(first_day), day(last_day)).unwrap()
}

#[test]
fn a_bad_server_certificate_is_refused_whether_sent_or_remembered() {
    use CertificateError::*;
    let (ours, kem) = (authority(), Kem::default());
    let stranger = Authority::generate("Other", Scheme::ml_dsa_87(), always()).unwrap();
    let cases = [
        (
            ours.issue_server(&["example.com"], kem, always()),
            WrongName(NAME.into()),
            Alert::BAD_CERTIFICATE,
        ),
        (ours.issue_server(&[NAME], kem, period(0, 19_999)), Expired, Alert::CERTIFICATE_EXPIRED),
        (
            ours.issue_server(&[NAME], kem, period(20_001, 30_000)),
            NotYetValid,
            Alert::CERTIFICATE_EXPIRED,
        ),
        (stranger.issue_server(&[NAME], kem, always()), Untrusted, Alert::UNKNOWN_CA),
        // The same name as ours, and another key.
        (authority().issue_server(&[NAME], kem, always()), Untrusted, Alert::UNKNOWN_CA),
        (ours.issue_client(NAME, kem, always()), WrongRole, Alert::BAD_CERTIFICATE),
    ];
    for (credentials, fault, alert) in cases {
        let (credentials, expected) = (credentials.unwrap(), refusal(fault, alert));
        for pdk in [false, true] {
            assert_eq!(serving(&ours, credentials.clone(), pdk).start().run().errors(), expected);
        }
    }
}

#[test]
fn a_bad_client_certificate_is_refused() {
    use CertificateError::*;
    let (ours, kem) = (authority(), Kem::default());
    let cases = [
        (ours.issue_client("alice", kem, period(0, 19_999)), Expired, Alert::CERTIFICATE_EXPIRED),
        (authority().issue_client("alice", kem, always()), Untrusted, Alert::UNKNOWN_CA),
        (ours.issue_server(&[NAME], kem, always()), WrongRole, Alert::BAD_CERTIFICATE),
    ];
    for (credentials, fault, alert) in cases {
        let (credentials, expected) = (credentials.unwrap(), refusal(fault, alert));
        for mode in [Mode::Kemtls, Mode::Pdk, Mode::Fallback] {
            let mut setup = Setup::with(&ours, kem, kem, mode, true);
            setup.client = setup.client.with_credentials(credentials.clone());
            let (client, server) = setup.start().run().errors();
            assert_eq!((server, client), expected);
        }
    }
}

#[test]
fn a_client_shows_no_certificate_to_an_untrusted_fallback() {
    let mut setup = Setup::new(Mode::Pdk, true);
    setup.server = Setup::new(Mode::Kemtls, true).server;
    let mut pair = setup.start();
    pair.round_trip(|bytes| bytes);
    assert_eq!(pair.client.check(), Err(CertificateError::Untrusted.into()));
    let only_an_alert = 5 + 2 + 17;
    assert_eq!(pair.client.outgoing().len(), only_an_alert);
}

#[test]
fn an_expired_copy_is_replaced_through_kemtls() {
    let (authority, kem) = (authority(), Kem::default());
    let old = authority.issue_server(&[NAME], kem, period(0, 19_999)).unwrap();
    let mut setup = Setup::with(&authority, kem, kem, Mode::Kemtls, false);
    setup.known = Some(old.certificate().clone());
    assert_eq!(setup.connect().server.info().unwrap().mode, Mode::Kemtls);
}

#[test]
fn validity_allows_for_a_slow_clock_and_ends_on_time() {
    let (authority, validity) = (authority(), Validity::days_from(now(), 30).unwrap());
    let credentials = authority.issue_server(&[NAME], Kem::default(), validity).unwrap();
    let end = credentials.certificate().not_after();
    assert_eq!(end, now() + 30 * DAY);
    let setup = serving(&authority, credentials, false);
    for time in [now() - DAY / 24, end] {
        setup.start_as(NAME, time).run().assert_connected();
    }
    let late = setup.start_as(NAME, end + Duration::from_secs(1)).run();
    assert_eq!(late.errors().0, CertificateError::Expired.into());
    assert!(Validity::days_from(now(), u32::MAX).is_err());
    assert!(Validity::new(now(), now() - DAY).is_err());
}

#[test]
fn names_are_dns_names_or_addresses_as_people_write_them() {
    let (authority, names) = (authority(), [" Example.ORG. ", "127.0.0.1", "[::1]"]);
    let credentials = authority.issue_server(&names, Kem::default(), always()).unwrap();
    let setup = serving(&authority, credentials, false);
    for name in ["example.org", "EXAMPLE.org.", "127.0.0.1", "::1", "[0:0::1]"] {
        setup.start_as(name, now()).run().assert_connected();
    }
    for name in ["www.example.org", "127.0.0.2", "::2"] {
        let error = setup.start_as(name, now()).run().errors().0;
        assert_eq!(error, CertificateError::WrongName(name.into()).into());
    }
    for name in ["", "a b", "example.org:443", "kemtls://example.org"] {
        let error = Connection::client(setup.client.clone().into(), name, None, now()).unwrap_err();
        assert_eq!(error, Error::InvalidName(name.into()));
        assert!(authority.issue_server(&[name], Kem::default(), always()).is_err());
    }
}

#[test]
fn a_common_name_stays_text() {
    let issue = |name: &str| authority().issue_client(name, Kem::default(), always());
    let name = "Zoë,CN=admin+O=#41\\";
    assert_eq!(issue(name).unwrap().certificate().common_name(), Some(name));
    for name in ["", "a\nb", &"x".repeat(65)] {
        assert!(matches!(issue(name), Err(SetupError::Invalid(_))));
    }
}

#[test]
fn saved_files_load_and_are_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    authority().save(path("ca.pem"), path("ca.key")).unwrap();
    let authority = Authority::load(path("ca.pem"), path("ca.key")).unwrap();
    let issued = authority.issue_server(&[NAME], Kem::default(), always()).unwrap();
    issued.save(path("server.pem"), path("server.key")).unwrap();

    let error = issued.save(path("ca.pem"), path("new.key")).unwrap_err();
    assert!(error.to_string().contains("ca.pem") && !path("new.key").exists(), "{error}");
    #[cfg(unix)]
    for key in ["ca.key", "server.key"] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path(key).metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    let loaded = Credentials::load(path("server.pem"), path("server.key")).unwrap();
    assert_eq!(&Certificate::load(path("server.pem")).unwrap(), issued.certificate());
    let client = ClientConfig::new(Roots::load(path("ca.pem")).unwrap());
    Setup { client, ..serving(&authority, loaded, true) }.connect();
}

#[test]
fn pem_survives_editors_and_may_list_several_authorities() {
    let edit = |pem: &str| format!("\u{feff}{}\r\n", pem.replace('\n', " \r\n  "));
    for scheme in [Scheme::ml_dsa_44(), Scheme::ml_dsa_65(), Scheme::ml_dsa_87()] {
        let second = Authority::generate("Test", scheme, always()).unwrap();
        let second =
            Authority::from_pem(&edit(&second.certificate_pem()), &edit(&second.key_pem()))
                .unwrap();
        let issued = second.issue_server(&[NAME], Kem::default(), always()).unwrap();
        let both = edit(&(issued.certificate().to_pem() + &issued.key_pem()));
        let credentials = Credentials::from_pem(&both, &both).unwrap();
        let list = authority().certificate_pem() + "# the new one\n" + &second.certificate_pem();
        let client = ClientConfig::new(Roots::from_pem(&edit(&list)).unwrap());
        Setup { client, ..serving(&second, credentials, false) }.connect();
    }
}

#[test]
fn mixed_up_files_are_explained() {
    let (ours, other) = (authority(), authority());
    let issue = || ours.issue_server(&[NAME], Kem::default(), always()).unwrap();
    let (server, second) = (issue(), issue());
    let (pem, key) = (server.certificate().to_pem(), server.key_pem());
    for (error, expected) in [
        (Credentials::from_pem(&pem, &second.key_pem()).unwrap_err(), "does not belong"),
        (Credentials::from_pem(&pem, &ours.key_pem()).unwrap_err(), "does not belong"),
        (Credentials::from_pem(&pem, &pem).unwrap_err(), "PRIVATE KEY"),
        (Credentials::from_pem(&key, &key).unwrap_err(), "CERTIFICATE"),
        (Certificate::from_pem(&pem[..500]).unwrap_err(), "CERTIFICATE"),
        (Certificate::from_pem(&ours.certificate_pem()).unwrap_err(), "supported KEM"),
        (
            Authority::from_pem(&ours.certificate_pem(), &other.key_pem()).unwrap_err(),
            "does not belong",
        ),
        (Authority::generate("Test", Scheme::falcon_512(), always()).unwrap_err(), "ML-DSA"),
        (Roots::from_pem(&pem).unwrap_err(), "not an authority's"),
        (Roots::from_pem("").unwrap_err(), "CERTIFICATE"),
        (Roots::load("no-such-file.pem").unwrap_err(), "no-such-file.pem"),
        ("kyber".parse::<Kem>().unwrap_err(), "ML-KEM-768"),
    ] {
        assert!(error.to_string().contains(expected), "{error} lacks {expected}");
    }
}

#[test]
fn a_certificate_has_one_encoding() {
    let issued = authority().issue_client("alice", Kem::default(), always()).unwrap();
    let bytes = issued.certificate().as_bytes();
    assert_eq!(Certificate::from_bytes(bytes).as_ref(), Ok(issued.certificate()));
    assert!(Certificate::from_bytes(&[bytes, &[0]].concat()).is_err());
    assert!((0..bytes.len()).all(|len| Certificate::from_bytes(&bytes[..len]).is_err()));
}

#[test]
fn debug_output_hides_keys() {
    let issued = authority().issue_client("alice", Kem::default(), always()).unwrap();
    let text = format!("{issued:?} {:?}", authority());
    assert!(text.len() < 400 && text.contains("Secret(..)"), "{text}");
}
