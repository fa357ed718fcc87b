mod client;
mod message;
mod server;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_primitives::Digest;
use sha2::{Digest as _, Sha256};

use crate::schedule::{MasterSecret, Side};
use crate::{Certificate, ClientConfig, Error, Kem, ServerConfig, TrafficSecret};
use client::Client;
use message::Message;
pub(crate) use message::announced_len;
use server::Server;

/// One side of a handshake, without records: whole messages go in, and [`Event`]s come out.
///
/// Most callers want [`Connection`](crate::Connection), which adds the records. This layer is for
/// a transport with its own packet protection, and for fuzzers, which can run two of these against
/// each other and change the messages that a connection would encrypt.
pub struct Handshake {
    role: Role,
    common: Common,
}

enum Role {
    Client(Client),
    Server(Server),
    /// Complete or failed. Every secret is gone.
    Ended,
}

impl Handshake {
    /// Begins a handshake with `server_name`, a DNS name or an IP address. Certificates are
    /// checked as of `now`.
    ///
    /// With `known`, the server's certificate from an earlier connection or shipped with the app,
    /// it offers PDK. That certificate is verified again, and ignored if it no longer passes.
    pub fn client(
        config: Arc<ClientConfig>,
        server_name: &str,
        known: Option<&Certificate>,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let mut common = Common::new(Side::Client, now);
        let client = Client::start(config, server_name, known, &mut common)?;
        Ok(Self { role: Role::Client(client), common })
    }

    /// Waits for a client. Certificates are checked as of `now`.
    pub fn server(config: Arc<ServerConfig>, now: SystemTime) -> Self {
        Self { role: Role::Server(Server::new(config)), common: Common::new(Side::Server, now) }
    }

    /// Takes one whole message, header included. After an error it refuses all others.
    pub fn receive(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let role = std::mem::replace(&mut self.role, Role::Ended);
        let message = Message::decode(bytes)?;
        debug_assert!(message.encode() == bytes, "a message has one encoding");
        let common = &mut self.common;
        common.before_last = common.transcript.clone();
        common.record(&message, bytes);
        let next = match role {
            Role::Client(client) => client.receive(message, bytes, common)?.map(Role::Client),
            Role::Server(server) => server.receive(message, common)?.map(Role::Server),
            Role::Ended => return Err(message.unexpected()),
        };
        match next {
            Some(role) => self.role = role,
            None => common.stage = Stage::Complete,
        }
        Ok(())
    }

    /// The next thing for the transport to do. Do all of them before receiving again.
    pub fn next_event(&mut self) -> Option<Event> {
        self.common.events.pop_front()
    }

    /// How far the handshake has come.
    pub fn stage(&self) -> Stage {
        self.common.stage
    }

    /// What was agreed, from [`Stage::Implicit`] on.
    pub fn info(&self) -> Option<&Info> {
        (self.stage() != Stage::Handshaking).then_some(&self.common.info)
    }

    /// Wipes the secrets of a handshake that cannot go on.
    pub(crate) fn abandon(&mut self) {
        self.role = Role::Ended;
        self.common.events.clear();
    }
}

impl fmt::Debug for Handshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handshake").field("stage", &self.stage()).finish_non_exhaustive()
    }
}

/// What a [`Handshake`] asks of its transport.
#[derive(Debug)]
pub enum Event {
    /// Send this message under the latest write key, or in the clear before the first.
    Send(Vec<u8>),
    /// Protect all that is sent from here on with this secret.
    WriteKey(TrafficSecret),
    /// Accept only what this secret protects from here on.
    ReadKey(TrafficSecret),
    /// Discard the client's next message, which has this length. It is a certificate under an
    /// early key that this server cannot derive.
    Skip(usize),
}

/// How far a handshake has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// No application data can be sent or received.
    Handshaking,
    /// A KEMTLS client has sent its Finished. Only the certified server can derive its keys, but
    /// has not yet shown that it did. PDK and servers never pass through this stage.
    Implicit,
    /// The peer's Finished has been verified: authentication is explicit.
    Complete,
}

/// Which handshake ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// KEMTLS: the server sent its certificate.
    Kemtls,
    /// KEMTLS-PDK: the client already had it.
    Pdk,
    /// The client offered PDK for a certificate that the server no longer uses, and KEMTLS ran.
    Fallback,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kemtls => "KEMTLS",
            Self::Pdk => "KEMTLS-PDK",
            Self::Fallback => "KEMTLS after PDK was declined",
        })
    }
}

/// The outcome of a handshake.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// Which handshake ran.
    pub mode: Mode,
    /// Whether the client was authenticated too.
    pub mutual: bool,
    /// The ephemeral KEM.
    pub key_exchange: Kem,
    /// The peer's verified certificate. A client always has one, and can keep it for PDK; a
    /// server has one if `mutual`.
    pub peer_certificate: Option<Certificate>,
    /// The bytes of public keys, ciphertexts and signatures sent and received. A server does not
    /// count an early certificate that it had to skip.
    pub crypto_bytes: usize,
}

/// What both roles keep through all their states.
struct Common {
    side: Side,
    now: SystemTime,
    stage: Stage,
    info: Info,
    transcript: Sha256,
    /// The transcript without the message that is being handled.
    before_last: Sha256,
    events: VecDeque<Event>,
}

impl Common {
    fn new(side: Side, now: SystemTime) -> Self {
        let info = Info {
            mode: Mode::Kemtls,
            mutual: false,
            key_exchange: Kem::default(),
            peer_certificate: None,
            crypto_bytes: 0,
        };
        Self {
            side,
            now,
            stage: Stage::Handshaking,
            info,
            transcript: Sha256::new(),
            before_last: Sha256::new(),
            events: VecDeque::with_capacity(8),
        }
    }

    fn record(&mut self, message: &Message, bytes: &[u8]) {
        self.transcript.update(bytes);
        self.info.crypto_bytes += message.crypto_len();
    }

    fn hash(&self) -> Digest {
        self.transcript.clone().finalize().into()
    }

    fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }

    fn send(&mut self, message: Message) {
        let bytes = message.encode();
        self.record(&message, &bytes);
        self.emit(Event::Send(bytes));
    }

    /// Moves both directions to the stage whose secrets `traffic` derives.
    fn change_keys(&mut self, traffic: impl Fn(Side, &Digest) -> TrafficSecret) {
        let hash = self.hash();
        self.emit(Event::WriteKey(traffic(self.side, &hash)));
        self.emit(Event::ReadKey(traffic(self.side.peer(), &hash)));
    }

    /// In every handshake, a side's application secret covers the transcript up to its Finished.
    fn send_finished(&mut self, master: &MasterSecret) {
        self.send(Message::Finished(&master.finished(self.side, &self.hash())));
        self.emit(Event::WriteKey(master.traffic(self.side, &self.hash())));
    }

    /// Verifies the peer's Finished, and answers it unless ours went first.
    fn finish(&mut self, master: MasterSecret, tag: &Digest) -> Result<(), Error> {
        let peer = self.side.peer();
        master.verify(peer, &self.before_last.clone().finalize().into(), tag)?;
        self.emit(Event::ReadKey(master.traffic(peer, &self.hash())));
        let first = if self.info.mode == Mode::Pdk { Side::Server } else { Side::Client };
        if peer == first {
            self.send_finished(&master);
        }
        Ok(())
    }
}
