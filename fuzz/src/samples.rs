//! What the targets share.

use std::collections::HashMap;
use std::sync::LazyLock;

use kwaay_core::{Party, ReceiverPrekeySecret, Session, Suite};
use kwaay_tests::fixtures::Fixtures;
use rand::SeedableRng;
use rand::rngs::StdRng;

/// The stored sessions of a transcript.
pub const SESSIONS: [&str; 3] = ["alice.session", "bob-listening.session", "bob.session"];

/// Its ratchet messages. Each holds its own name.
pub const MESSAGES: [&str; 4] = ["second", "late", "third", "first"];

/// One suite's frozen transcript, in memory.
pub struct Transcript {
    pub alice: Party,
    pub bob: Party,
    files: HashMap<String, Vec<u8>>,
}

impl Transcript {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Transcript>> =
            LazyLock::new(|| Suite::ALL.map(Transcript::load).into());
        &ALL
    }

    pub fn pick(suite: u8) -> &'static Self {
        pick(Self::all(), suite)
    }

    pub fn file(&self, name: &str) -> &[u8] {
        &self.files[name]
    }

    pub fn session(&self, name: &str) -> Session {
        Session::import(self.file(name)).unwrap()
    }

    /// A copy of the secret that opens the handshake.
    pub fn receiver_secret(&self) -> ReceiverPrekeySecret {
        ReceiverPrekeySecret::import(self.file("receiver.secret")).unwrap()
    }

    fn load(suite: Suite) -> Self {
        let part = Fixtures::first_transcript(suite);
        let names = part.folder().read_dir().unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let files = names.map(|name| (name.clone(), part.read(&name))).collect();
        let party = |name| Party::import(&part.read(name)).unwrap();
        Self { alice: party("alice.party"), bob: party("bob.party"), files }
    }
}

pub fn fixtures(part: &str) -> Fixtures {
    Fixtures::frozen(1).part(part)
}

pub fn pick<T>(items: &[T], index: u8) -> &T {
    &items[usize::from(index) % items.len()]
}

pub fn rng() -> StdRng {
    StdRng::seed_from_u64(1)
}

/// `bytes` as prost writes them: framing has many encodings, and what it frames has one.
pub fn reframed<M: prost::Message + Default>(bytes: &[u8]) -> Vec<u8> {
    M::decode(bytes).unwrap().encode_to_vec()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    use tokio::runtime::{Builder, Runtime};
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    RUNTIME.block_on(future)
}

/// A roster without the fields that only a server's answer has.
pub fn history(roster: &kwaay_proto::Roster) -> kwaay_proto::Roster {
    let (first, statements) = (roster.first.clone(), roster.statements.clone());
    kwaay_proto::Roster { first, statements, ..Default::default() }
}
