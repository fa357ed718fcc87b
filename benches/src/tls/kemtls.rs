//! KEMTLS and PDK as subjects.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kwaay_kemtls::{
    Authority, Certificate, ClientConfig, Connection, Credentials, Kem, Mode, Roots, ServerConfig,
    Validity,
};

use super::exchange::{End, Protocol};
use super::setting::{HOST, can_travel, level};

/// The long-term keys for one KEM, made once because some take seconds.
pub struct Keys {
    roots: Roots,
    server: Credentials,
    /// Its KEM is also the key exchange.
    client: Credentials,
}

impl Keys {
    pub fn new(kem: Kem) -> Result<Self> {
        let (ml_kem, ml_dsa) = level(kem);
        let travelling = match (can_travel(kem), kem.is_hybrid()) {
            (true, _) => kem,
            (false, true) => Kem::hybrid(ml_kem),
            (false, false) => Kem::pure(ml_kem),
        };
        let validity = Validity::days_from(SystemTime::now(), 365)?;
        let authority = Authority::generate("Authority", ml_dsa, validity)?;
        Ok(Self {
            roots: authority.roots(),
            server: authority.issue_server(&[HOST], kem, validity)?,
            client: authority.issue_client("client", travelling, validity)?,
        })
    }
}

pub struct Kemtls {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    known: Option<Certificate>,
    intended: (Mode, bool),
}

impl Kemtls {
    pub fn new(keys: &Keys, mode: Mode, mutual: bool) -> Self {
        let exchange = keys.client.certificate().kem();
        // As in the papers, the client sends once the server is implicitly authenticated.
        let mut client = ClientConfig::new(keys.roots.clone())
            .with_key_exchange(exchange)
            .with_implicit_send(true);
        let mut server = ServerConfig::new(keys.server.clone()).with_key_exchanges([exchange]);
        if mutual {
            client = client.with_credentials(keys.client.clone());
            server = server.require_client_certificates(keys.roots.clone());
        }
        let known = (mode == Mode::Pdk).then(|| keys.server.certificate().clone());
        Self { client: client.into(), server: server.into(), known, intended: (mode, mutual) }
    }
}

impl Protocol for Kemtls {
    type End = Connection;

    fn client(&self) -> Result<Connection> {
        Ok(Connection::client(self.client.clone(), HOST, self.known.as_ref(), SystemTime::now())?)
    }

    fn server(&self) -> Result<Connection> {
        Ok(Connection::server(self.server.clone(), SystemTime::now()))
    }

    fn crypto_bytes(&self, _: &Connection, server: &Connection) -> Result<usize> {
        let info = server.info().context("the handshake did not end")?;
        ensure!((info.mode, info.mutual) == self.intended, "another handshake ran: {info:?}");
        Ok(info.crypto_bytes)
    }
}

impl End for Connection {
    fn receive(&mut self, flight: &[u8]) -> Result<Vec<u8>> {
        Connection::receive(self, flight)?;
        Ok(self.take_received())
    }

    fn can_send(&self) -> bool {
        Connection::can_send(self)
    }

    fn send(&mut self, data: &[u8]) -> Result<()> {
        Ok(Connection::send(self, data)?)
    }

    fn take_flight(&mut self) -> Result<Vec<u8>> {
        Ok(self.take_outgoing())
    }
}
