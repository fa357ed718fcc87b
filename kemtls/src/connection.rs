use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::sync::Arc;
use std::time::SystemTime;

use crate::handshake::announced_len;
use crate::record::{ALERT, APPLICATION_DATA, HANDSHAKE, Reader, Record, Writer};
use crate::{Alert, Certificate, ClientConfig, Error, Event, Handshake, Info, ServerConfig, Stage};

/// A KeyUpdate message but for its last byte, which asks the peer to follow (RFC 8446, 4.6.3).
const KEY_UPDATE: [u8; 4] = [24, 0, 0, 1];

const WARNING: u8 = 1;
const FATAL: u8 = 2;

/// One end of a connection, without I/O or a clock: bytes go in, and bytes come out.
///
/// After each call, deliver what [`outgoing`](Self::outgoing) holds. After an error too: it then
/// holds the alert.
///
/// ```
/// # use std::{sync::Arc, time::SystemTime};
/// # use kwaay_kemtls::*;
/// # let now = SystemTime::now();
/// # let validity = Validity::days_from(now, 90)?;
/// # let authority = Authority::generate("Example", Scheme::ml_dsa_65(), validity)?;
/// # let credentials = authority.issue_server(&["example.org"], Kem::default(), validity)?;
/// let config = Arc::new(ClientConfig::new(authority.roots()));
/// let mut client = Connection::client(config, "example.org", None, now)?;
/// let mut server = Connection::server(Arc::new(ServerConfig::new(credentials)), now);
/// while !client.can_send() {
///     server.receive(&client.take_outgoing())?;
///     client.receive(&server.take_outgoing())?;
/// }
/// client.send(b"hello")?;
/// server.receive(&client.take_outgoing())?;
/// assert_eq!(server.take_received(), b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Connection {
    handshake: Handshake,
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    max_message_len: usize,
    implicit_send: bool,
    /// The start of a handshake message.
    fragments: Vec<u8>,
    received: VecDeque<u8>,
    /// Any number of requests is answered once, so they cannot grow the outgoing buffer.
    owes_key_update: bool,
    closed: bool,
    peer_closed: bool,
    error: Option<Error>,
}

impl Connection {
    /// A client, with its hello ready to go. The arguments are those of [`Handshake::client`].
    pub fn client(
        config: Arc<ClientConfig>,
        server_name: &str,
        known: Option<&Certificate>,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let (limit, implicit_send) = (config.max_message_len, config.implicit_send);
        let handshake = Handshake::client(config, server_name, known, now)?;
        let mut connection = Self { implicit_send, ..Self::new(handshake, limit) };
        connection.apply_events()?;
        Ok(connection)
    }

    /// A server. Certificates are checked as of `now`.
    pub fn server(config: Arc<ServerConfig>, now: SystemTime) -> Self {
        let limit = config.max_message_len;
        Self::new(Handshake::server(config, now), limit)
    }

    fn new(handshake: Handshake, max_message_len: usize) -> Self {
        Self {
            handshake,
            reader: Reader::default(),
            writer: Writer::default(),
            max_message_len,
            implicit_send: false,
            fragments: Vec::new(),
            received: VecDeque::new(),
            owes_key_update: false,
            closed: false,
            peer_closed: false,
            error: None,
        }
    }

    /// Takes bytes from the peer, cut anywhere. An error is final, but data that came before it
    /// can still be read.
    pub fn receive(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.check()?;
        self.receive_records(bytes).map_err(|error| self.fail(error))
    }

    /// Reports that the transport has ended, which is an error unless close_notify came first.
    pub fn receive_end(&mut self) -> Result<(), Error> {
        self.check()?;
        if self.peer_closed { Ok(()) } else { Err(self.fail(Error::Truncated)) }
    }

    /// Reports that the time for the handshake is up, which is an error unless it is complete.
    pub fn time_out(&mut self) -> Result<(), Error> {
        self.check()?;
        if self.stage() == Stage::Complete { Ok(()) } else { Err(self.fail(Error::TimedOut)) }
    }

    /// Moves received application data into `buffer`, and returns how much.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        self.received.read(buffer).expect("reading from memory cannot fail")
    }

    /// All application data received and not yet read.
    pub fn take_received(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.received).into()
    }

    /// Whether [`send`](Self::send) would succeed. A server waits for the client's Finished, also
    /// in PDK, so that a replayed hello gets no application data.
    pub fn can_send(&self) -> bool {
        let stage = self.stage();
        let ready = stage == Stage::Complete || (stage == Stage::Implicit && self.implicit_send);
        ready && !self.closed
    }

    /// Encrypts application data.
    pub fn send(&mut self, data: &[u8]) -> Result<(), Error> {
        self.check_writable()?;
        if self.owes_key_update {
            self.write_key_update(false);
        }
        self.writer.write(APPLICATION_DATA, data);
        Ok(())
    }

    /// Replaces the sending key, and asks the peer to replace its own before it sends again.
    pub fn update_keys(&mut self) -> Result<(), Error> {
        self.check_writable()?;
        self.write_key_update(true);
        Ok(())
    }

    /// Sends close_notify. The peer may go on sending.
    pub fn close(&mut self) {
        self.write_last(WARNING, Alert::CLOSE_NOTIFY);
    }

    /// The bytes that wait to be delivered to the peer.
    pub fn outgoing(&self) -> &[u8] {
        &self.writer.bytes
    }

    /// Drops the first `len` outgoing bytes, which have been delivered.
    pub fn advance_outgoing(&mut self, len: usize) {
        self.writer.bytes.drain(..len.min(self.writer.bytes.len()));
    }

    /// All outgoing bytes at once.
    pub fn take_outgoing(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.writer.bytes)
    }

    /// How far the handshake has come.
    pub fn stage(&self) -> Stage {
        self.handshake.stage()
    }

    /// What was agreed, from [`Stage::Implicit`] on.
    pub fn info(&self) -> Option<&Info> {
        self.handshake.info()
    }

    /// Whether the peer has sent close_notify, and so all of its data has arrived.
    pub fn peer_closed(&self) -> bool {
        self.peer_closed
    }

    /// The error that ended the connection, if one did.
    pub fn check(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)
    }

    fn check_writable(&self) -> Result<(), Error> {
        self.check()?;
        if self.can_send() { Ok(()) } else { Err(Error::NotWritable) }
    }

    fn fail(&mut self, error: Error) -> Error {
        if let Some(alert) = error.alert() {
            self.write_last(FATAL, alert);
        }
        self.closed = true;
        self.handshake.abandon();
        self.error.insert(error).clone()
    }

    fn write_last(&mut self, level: u8, alert: Alert) {
        if !std::mem::replace(&mut self.closed, true) {
            self.writer.write(ALERT, &[level, alert.0]);
        }
    }

    fn write_key_update(&mut self, request: bool) {
        self.writer.write(HANDSHAKE, &[&KEY_UPDATE[..], &[request.into()]].concat());
        self.writer.update_key();
        self.owes_key_update &= request;
    }

    /// Whatever follows close_notify is ignored (RFC 8446, section 6.1).
    fn receive_records(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !self.peer_closed
            && let Some(record) = self.reader.read(&mut bytes)?
        {
            self.receive_record(record)?;
        }
        Ok(())
    }

    fn receive_record(&mut self, Record { kind, content, protected }: Record) -> Result<(), Error> {
        let complete = self.stage() == Stage::Complete;
        match (kind, &content[..]) {
            // A peer whose handshake failed early has no key for its alert. Later, it has.
            _ if complete && !protected => return Err(Error::Unexpected("unencrypted record")),
            (HANDSHAKE, [_, ..]) => self.receive_fragment(&content)?,
            _ if !self.fragments.is_empty() => {
                return Err(Error::Unexpected("record inside a handshake message"));
            }
            (APPLICATION_DATA, _) if complete => self.received.extend(&content),
            (ALERT, &[_, code]) if complete && Alert(code) == Alert::CLOSE_NOTIFY => {
                self.peer_closed = true;
            }
            (ALERT, &[_, code]) => return Err(Error::Alert(Alert(code))),
            (ALERT, _) => return Err(Error::Malformed("alert")),
            _ => return Err(Error::Unexpected("record")),
        }
        Ok(())
    }

    fn receive_fragment(&mut self, fragment: &[u8]) -> Result<(), Error> {
        self.fragments.extend_from_slice(fragment);
        while let Some(len) = announced_len(&self.fragments) {
            self.check_len(len)?;
            if self.fragments.len() < len {
                break;
            }
            let rest = self.fragments.split_off(len);
            let message = std::mem::replace(&mut self.fragments, rest);
            if self.stage() == Stage::Complete {
                self.receive_key_update(&message)?;
            } else {
                self.handshake.receive(&message)?;
                self.apply_events()?;
            }
        }
        Ok(())
    }

    fn receive_key_update(&mut self, message: &[u8]) -> Result<(), Error> {
        match message.strip_prefix(&KEY_UPDATE) {
            Some(&[request @ (0 | 1)]) => self.owes_key_update |= request == 1,
            Some(_) => return Err(Error::Malformed("KeyUpdate")),
            None => return Err(Error::Unexpected("message after the handshake")),
        }
        self.check_record_boundary()?;
        self.reader.update_key();
        Ok(())
    }

    fn apply_events(&mut self) -> Result<(), Error> {
        while let Some(event) = self.handshake.next_event() {
            match event {
                Event::Send(_) if self.closed => {}
                Event::Send(message) => self.writer.write(HANDSHAKE, &message),
                Event::WriteKey(secret) => self.writer.set_key(secret),
                Event::ReadKey(secret) => {
                    self.check_record_boundary()?;
                    self.reader.set_key(secret);
                }
                Event::Skip(len) => {
                    self.check_len(len)?;
                    self.reader.skip = len;
                }
            }
        }
        Ok(())
    }

    /// What arrived under one key must not pass for a message under the next (RFC 8446, 5.1).
    fn check_record_boundary(&self) -> Result<(), Error> {
        if self.fragments.is_empty() {
            Ok(())
        } else {
            Err(Error::Unexpected("message across a key change"))
        }
    }

    fn check_len(&self, len: usize) -> Result<(), Error> {
        let limit = self.max_message_len;
        if len <= limit { Ok(()) } else { Err(Error::MessageTooLong { len, limit }) }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Connection");
        fields.field("stage", &self.stage()).field("error", &self.error).finish_non_exhaustive()
    }
}
