//! What we share with TLS 1.3, checked against a live rustls connection whose secrets we know.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use kwaay_primitives::{Secret, SecretBytes};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, ActiveKeyExchange, CryptoProvider, SupportedKxGroup, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, Signer, SigningKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, NamedGroup, SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256};

use crate::TrafficSecret;
use crate::kem::SharedSecret;
use crate::record::{APPLICATION_DATA, Reader, Writer};
use crate::schedule::{EarlySecret, Side};

/// Both halves of the hybrid secret that the key exchange below "agrees" on.
const SHARED: [[u8; 32]; 2] = [[7; 32], [9; 32]];

#[test]
fn the_key_schedule_derives_the_secrets_that_rustls_logs() {
    let tls = Tls::connect();
    let mut transcript = Sha256::new_with_prefix(&tls.client_hello[5..]);
    let (mut reader, mut flight) = (Reader::default(), &tls.server_flight[..]);
    transcript.update(reader.read(&mut flight).unwrap().unwrap().content);
    let hellos = transcript.clone().finalize().into();

    let pq = SecretBytes::copy_of_slice(&SHARED[0]);
    let shared = SharedSecret { pq, classical: Some(Secret::copy_of(&SHARED[1])) };
    let secret = EarlySecret::new(None).into_handshake(&shared);
    assert_eq!(
        secret.traffic(Side::Client, &hellos),
        tls.secret("CLIENT_HANDSHAKE_TRAFFIC_SECRET")
    );
    assert_eq!(
        secret.traffic(Side::Server, &hellos),
        tls.secret("SERVER_HANDSHAKE_TRAFFIC_SECRET")
    );

    reader.set_key(secret.traffic(Side::Server, &hellos));
    flight = flight.strip_prefix(&[20, 3, 3, 0, 1, 1]).expect("ChangeCipherSpec");
    while let Some(record) = reader.read(&mut flight).unwrap() {
        transcript.update(record.content);
    }
    let (master, whole) = (secret.into_pdk_master(None), transcript.finalize().into());
    assert_eq!(master.traffic(Side::Client, &whole), tls.secret("CLIENT_TRAFFIC_SECRET_0"));
    assert_eq!(master.traffic(Side::Server, &whole), tls.secret("SERVER_TRAFFIC_SECRET_0"));
}

#[test]
fn our_records_equal_those_of_rustls_byte_for_byte() {
    let mut tls = Tls::connect();
    let mut writer = Writer::default();
    writer.set_key(tls.secret("CLIENT_TRAFFIC_SECRET_0"));
    // More than 256 records, so that the sequence number needs a second byte.
    for len in (1..300).chain([16_384, 16_385, 40_000]) {
        let data = vec![len as u8; len];
        tls.client.writer().write_all(&data).unwrap();
        writer.write(APPLICATION_DATA, &data);
        assert_eq!(std::mem::take(&mut writer.bytes), output(&mut tls.client), "{len} bytes");
    }
}

#[test]
fn a_connection_exchanges_data_key_updates_and_close_notify_with_rustls() {
    let (mut tls, mut ours) = Tls::connect_to_ours();
    for round in 0..4 {
        match round {
            1 => ours.update_keys().unwrap(),
            2 => tls.server.refresh_traffic_keys().unwrap(),
            _ => {}
        }
        ours.send(b"ping").unwrap();
        input(&mut tls.server, &ours.take_outgoing());
        let mut ping = [0; 4];
        tls.server.reader().read_exact(&mut ping).unwrap();
        assert_eq!(&ping, b"ping");
        tls.server.writer().write_all(b"pong").unwrap();
        ours.receive(&output(&mut tls.server)).unwrap();
        assert_eq!(ours.take_received(), b"pong");
    }
    ours.close();
    input(&mut tls.server, &ours.take_outgoing());
    assert_eq!(tls.server.reader().read(&mut [0]).unwrap(), 0);
    tls.server.send_close_notify();
    ours.receive(&output(&mut tls.server)).unwrap();
    assert!(ours.peer_closed());
}

#[test]
fn rustls_understands_our_alerts() {
    let (mut tls, mut ours) = Tls::connect_to_ours();
    assert_eq!(ours.receive(&[23, 3, 3, 0, 1, 0]), Err(crate::Error::BadRecord));
    tls.server.read_tls(&mut ours.outgoing()).unwrap();
    let expected = rustls::Error::AlertReceived(rustls::AlertDescription::BadRecordMac);
    assert_eq!(tls.server.process_new_packets().unwrap_err(), expected);
}

struct Tls {
    client: rustls::Connection,
    server: rustls::Connection,
    client_hello: Vec<u8>,
    server_flight: Vec<u8>,
    log: Arc<Log>,
}

impl Tls {
    fn connect() -> Self {
        let provider = Arc::new(CryptoProvider {
            cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_CHACHA20_POLY1305_SHA256],
            kx_groups: vec![&Fixed],
            ..aws_lc_rs::default_provider()
        });
        let log = Arc::new(Log::default());
        let mut client = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Fixed))
            .with_no_client_auth();
        client.key_log = log.clone();
        let key = CertifiedKey::new(vec![vec![0].into()], Arc::new(Fixed));
        let mut server = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
        server.send_tls13_tickets = 0;

        let name = "example.org".try_into().unwrap();
        let mut client = rustls::ClientConnection::new(client.into(), name).unwrap().into();
        let mut server = rustls::ServerConnection::new(server.into()).unwrap().into();
        let client_hello = output(&mut client);
        input(&mut server, &client_hello);
        let server_flight = output(&mut server);
        input(&mut client, &server_flight);
        input(&mut server, &output(&mut client));
        Self { client, server, client_hello, server_flight, log }
    }

    /// Our client, taking over from rustls's after the handshake.
    fn connect_to_ours() -> (Self, crate::Connection) {
        let (tls, (mut ours, _)) = (Self::connect(), super::connected());
        ours.writer.set_key(tls.secret("CLIENT_TRAFFIC_SECRET_0"));
        ours.reader.set_key(tls.secret("SERVER_TRAFFIC_SECRET_0"));
        (tls, ours)
    }

    fn secret(&self, label: &str) -> TrafficSecret {
        TrafficSecret(Secret::copy_of(&self.log.0.lock().unwrap()[label]))
    }
}

fn output(tls: &mut rustls::Connection) -> Vec<u8> {
    let mut bytes = Vec::new();
    while tls.wants_write() {
        tls.write_tls(&mut bytes).unwrap();
    }
    bytes
}

fn input(tls: &mut rustls::Connection, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        tls.read_tls(&mut bytes).unwrap();
        tls.process_new_packets().unwrap();
    }
}

#[derive(Debug, Default)]
struct Log(Mutex<HashMap<String, [u8; 32]>>);

impl rustls::KeyLog for Log {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        self.0.lock().unwrap().insert(label.into(), secret.try_into().unwrap());
    }
}

/// Stands in for the key exchange and the signature, which are not under test.
#[derive(Debug)]
struct Fixed;

impl SupportedKxGroup for Fixed {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, rustls::Error> {
        Ok(Box::new(Self))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }
}

impl ActiveKeyExchange for Fixed {
    fn complete(self: Box<Self>, _: &[u8]) -> Result<crypto::SharedSecret, rustls::Error> {
        Ok(SHARED.as_flattened().into())
    }

    fn pub_key(&self) -> &[u8] {
        &[1]
    }

    fn group(&self) -> NamedGroup {
        self.name()
    }
}

impl SigningKey for Fixed {
    fn choose_scheme(&self, _: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        Some(Box::new(Self))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ED25519
    }
}

impl Signer for Fixed {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        Ok(vec![0])
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED25519
    }
}

impl ServerCertVerifier for Fixed {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::Error::General("only TLS 1.3 is offered".into()))
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![self.scheme()]
    }
}
