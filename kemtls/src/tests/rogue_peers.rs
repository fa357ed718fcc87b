use super::*;
use crate::record::{ALERT, APPLICATION_DATA, HANDSHAKE, Writer};

/// Copies of a certificate with a wrong secret key: all of it, or just one half of the hybrid.
fn impostors(victim: &Credentials) -> [Credentials; 3] {
    let kem = victim.certificate.kem();
    let (right, wrong) = (victim.key.export(), kem.generate().0.export());
    let half = kem.post_quantum().secret_key_len();
    [(&wrong, &wrong), (&right, &wrong), (&wrong, &right)].map(|(pq, classical)| Credentials {
        certificate: victim.certificate.clone(),
        key: kem.secret_key(&[&pq[..half], &classical[half..]].concat()).unwrap().into(),
    })
}

fn assert_refused((client, server): (Connection, Connection)) {
    for side in [client, server] {
        assert!(side.stage() != Stage::Complete && side.check().is_err(), "{side:?}");
    }
}

#[test]
fn a_server_without_its_secret_key_is_refused() {
    let (roots, server, client) = issue();
    for impostor in impostors(&server) {
        for known in [None, Some(server.certificate())] {
            let (plain, impostor) =
                (ClientConfig::new(roots.clone()), ServerConfig::new(impostor.clone()));
            assert_refused(run(plain.clone(), impostor.clone(), known));
            let impostor = impostor.require_client_certificates(roots.clone());
            assert_refused(run(plain.with_credentials(client.clone()), impostor, known));
        }
    }
}

#[test]
fn a_client_without_its_secret_key_is_refused() {
    let (roots, server, client) = issue();
    let config = ServerConfig::new(server.clone()).require_client_certificates(roots.clone());
    for impostor in impostors(&client) {
        let impostor = ClientConfig::new(roots.clone()).with_credentials(impostor);
        // The impostor has every traffic key of the handshake. Only Finished can tell.
        let (client, refusing) = run(impostor.clone(), config.clone(), None);
        assert_eq!(refusing.check(), Err(Error::BadFinished));
        assert_refused((client, refusing));
        let (client, refusing) = run(impostor, config.clone(), Some(server.certificate()));
        assert_eq!(client.check(), Err(Error::BadFinished));
        assert_refused((client, refusing));
    }
}

#[test]
fn application_data_before_finished_is_refused() {
    let (roots, server, client) = issue();
    let config = ClientConfig::new(roots).with_credentials(client).into();
    let mut client = Handshake::client(config, NAME, Some(server.certificate()), now()).unwrap();
    let mut server = Connection::server(ServerConfig::new(server).into(), now());
    let (Some(Event::Send(hello)), Some(Event::WriteKey(early))) =
        (client.next_event(), client.next_event())
    else {
        panic!("a mutual PDK client begins with a hello and the early key");
    };
    let mut writer = Writer::default();
    writer.write(HANDSHAKE, &hello);
    writer.set_key(early);
    writer.write(APPLICATION_DATA, b"too early");
    assert_eq!(server.receive(&writer.bytes), Err(Error::Unexpected("record")));
    assert_eq!(server.take_received(), b"");
}

#[test]
fn authentic_records_that_break_the_rules_are_refused() {
    type Records<'a> = &'a [(u8, &'a [u8])];
    let cases: [(Records, Error); 7] = [
        (&[(HANDSHAKE, &[24, 0, 0, 1, 2])], Error::Malformed("KeyUpdate")),
        (&[(HANDSHAKE, &[8, 0, 0, 0])], Error::Unexpected("message after the handshake")),
        (&[(HANDSHAKE, &[24, 0, 0, 1, 0, 24])], Error::Unexpected("message across a key change")),
        (
            &[(HANDSHAKE, &[24, 0]), (APPLICATION_DATA, b"x")],
            Error::Unexpected("record inside a handshake message"),
        ),
        (&[(ALERT, &[1])], Error::Malformed("alert")),
        (&[(99, b"x")], Error::Unexpected("record")),
        (&[(0, &[0])], Error::Unexpected("record without a type")),
    ];
    for (records, expected) in cases {
        let (mut client, mut server) = connected();
        records.iter().for_each(|(kind, content)| client.writer.write(*kind, content));
        assert_eq!(server.receive(client.outgoing()), Err(expected.clone()));
        assert_eq!(client.receive(server.outgoing()), Err(Error::Alert(expected.alert().unwrap())));
    }
}

#[test]
fn padding_is_removed() {
    let (mut client, mut server) = connected();
    client.writer.write(0, &[b'a', 0, APPLICATION_DATA, 0, 0]);
    server.receive(client.outgoing()).unwrap();
    assert_eq!(server.take_received(), b"a\0");
}
