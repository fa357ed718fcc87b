//! KEMTLS records, from a peer that has the keys and a record layer of its own. A connection hands
//! out only what was sealed as application data, and all of it if the peer keeps the rules.

use arbitrary::Arbitrary;
use kwaay_kemtls::{Connection, Event, Handshake, Stage, TrafficSecret};
use kwaay_primitives::aead::{self, TAG_LEN};
use kwaay_tests::START;
use kwaay_tests::fixtures::SERVER_NAME;

use crate::edit::{Data, Edits};
use crate::kemtls::Setup;

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

/// A conversation, and what happens to each of the peer's records.
#[derive(Arbitrary, Debug)]
pub struct Input {
    setup: Setup,
    peer_is_client: bool,
    /// The connection gets this many bytes at a time, or with 0 a whole record.
    chunk: u8,
    fates: Vec<Fate>,
    after_handshake: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Fate {
    Deliver,
    /// In two records, which is allowed.
    Split(u16),
    /// Edits the content and its type before they are sealed.
    Inside(Edits),
    Outside(Edits),
    Unsealed,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Send {
        data: Data,
        times: u8,
    },
    UpdateKey {
        and_yours: bool,
    },
    Close,
    Record {
        kind: u8,
        content: Data,
    },
    /// The connection itself sends.
    Answer,
}

struct Peer {
    handshake: Handshake,
    keys: [Option<Key>; 2],
    skips: bool,
    fates: std::vec::IntoIter<Fate>,
    chunk: usize,
    honest: bool,
    /// All that it has sealed as application data.
    sent: Vec<u8>,
    connection: Connection,
}

const READ: usize = 0;
const WRITE: usize = 1;

/// Runs one input.
pub fn run(Input { setup, peer_is_client, chunk, fates, after_handshake }: Input) {
    let (client, server, known, now) =
        (setup.client(), setup.server(), setup.known(), START.into());
    let (handshake, connection) = if peer_is_client {
        (
            Handshake::client(client, SERVER_NAME, known, now).unwrap(),
            Connection::server(server, now),
        )
    } else {
        (
            Handshake::server(server, now),
            Connection::client(client, SERVER_NAME, known, now).unwrap(),
        )
    };
    let mut peer = Peer {
        handshake,
        keys: [None, None],
        skips: false,
        fates: fates.into_iter(),
        chunk: if chunk == 0 { usize::MAX } else { chunk.into() },
        honest: true,
        sent: vec![],
        connection,
    };
    peer.shake_hands();
    assert!(!peer.honest || peer.connection.stage() == Stage::Complete);
    // Nothing from within the handshake is data, not even what a server skips unread.
    peer.sent.clear();
    after_handshake.into_iter().for_each(|step| peer.take(step));

    let received = peer.connection.take_received();
    assert!(peer.sent.starts_with(&received));
    assert!(received.is_empty() || peer.connection.stage() == Stage::Complete);
    if peer.honest {
        assert_eq!(peer.connection.check(), Ok(()));
        assert!(received == peer.sent);
    }
}

impl Peer {
    fn shake_hands(&mut self) {
        self.follow_events();
        while let flight @ [_, ..] = &self.connection.take_outgoing()[..] {
            let mut rest = flight;
            while let [_, _, _, high, low, ..] = *rest {
                let len = 5 + usize::from(u16::from_be_bytes([high, low]));
                self.read(rest.split_off(..len).unwrap());
            }
        }
    }

    /// Each of a connection's handshake messages is one record.
    fn read(&mut self, record: &[u8]) -> Option<()> {
        let (header, body) = record.split_at(5);
        let message = match &mut self.keys[READ] {
            _ if std::mem::take(&mut self.skips) => return None,
            Some(key) => key.open(header, body)?.strip_suffix(&[HANDSHAKE])?.to_vec(),
            None => body.to_vec(),
        };
        self.handshake.receive(&message).ok().map(|()| self.follow_events())
    }

    fn follow_events(&mut self) {
        while let Some(event) = self.handshake.next_event() {
            match event {
                Event::Send(message) => self.write(HANDSHAKE, &message),
                Event::ReadKey(secret) => self.keys[READ] = Some(Key(secret, 0)),
                Event::WriteKey(secret) => self.keys[WRITE] = Some(Key(secret, 0)),
                Event::Skip(_) => self.skips = true,
            }
        }
    }

    fn take(&mut self, step: Step) {
        self.honest &= !self.connection.peer_closed();
        match step {
            Step::Send { data, times } => {
                self.write(APPLICATION_DATA, &data.0.repeat(times.into()))
            }
            Step::UpdateKey { and_yours } => {
                self.write(HANDSHAKE, &[24, 0, 0, 1, and_yours.into()]);
                self.keys[WRITE] = self.keys[WRITE].take().map(|key| Key(key.0.updated(), 0));
            }
            Step::Close => self.write(ALERT, &[1, 0]),
            Step::Record { kind, content } => {
                self.honest = false;
                self.write(kind, &content.0);
            }
            Step::Answer => {
                assert_eq!(self.connection.can_send(), self.connection.send(b"!").is_ok())
            }
        }
    }

    fn write(&mut self, kind: u8, content: &[u8]) {
        let mut inside = [content, &[kind]].concat();
        let fate = self.fates.next().unwrap_or(Fate::Deliver);
        match &fate {
            Fate::Split(at) if kind != ALERT && content.len() > 1 => {
                let (head, tail) = content.split_at(1 + usize::from(*at) % (content.len() - 1));
                self.write(kind, head);
                return self.write(kind, tail);
            }
            Fate::Deliver | Fate::Split(_) => {}
            Fate::Inside(edits) => (inside, self.honest) = (edits.apply(&inside), false),
            Fate::Outside(_) | Fate::Unsealed => self.honest = false,
        }
        let mut record = match &mut self.keys[WRITE] {
            Some(key) if !matches!(fate, Fate::Unsealed) => {
                let unpadded =
                    inside.iter().rposition(|&byte| byte != 0).map(|end| &inside[..=end]);
                self.sent.extend(
                    unpadded.and_then(|u| u.strip_suffix(&[APPLICATION_DATA])).unwrap_or_default(),
                );
                key.seal(&inside)
            }
            _ => {
                let (kind, content) = inside.split_last().unwrap_or((&kind, &[]));
                [&header(*kind, content.len()), content].concat()
            }
        };
        if let Fate::Outside(edits) = fate {
            record = edits.apply(&record);
        }
        // The connection keeps its first error.
        _ = record.chunks(self.chunk).try_for_each(|bytes| self.connection.receive(bytes));
    }
}

/// A traffic secret, and how many records it has protected.
struct Key(TrafficSecret, u64);

impl Key {
    fn seal(&mut self, inside: &[u8]) -> Vec<u8> {
        let header = header(APPLICATION_DATA, inside.len() + TAG_LEN);
        let ((key, nonce), mut record) = (self.next(), header.to_vec());
        aead::seal(&key, &nonce, &header, inside, &mut record);
        record
    }

    fn open(&mut self, header: &[u8], body: &[u8]) -> Option<Vec<u8>> {
        let (key, nonce) = self.next();
        aead::open(&key, &nonce, header, body).ok()
    }

    fn next(&mut self) -> (kwaay_primitives::Secret<32>, [u8; 12]) {
        let ((key, iv), sequence) = (self.0.key_and_iv(), u128::from(self.1).to_be_bytes());
        self.1 += 1;
        (key, std::array::from_fn(|i| iv.expose()[i] ^ sequence[4 + i]))
    }
}

fn header(kind: u8, len: usize) -> [u8; 5] {
    [kind, 3, 3, (len >> 8) as u8, len as u8]
}
