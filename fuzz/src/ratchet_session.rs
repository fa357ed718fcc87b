//! Two sides of a ratchet over a network that loses, reorders, repeats, reflects and changes
//! messages. Each honest message decrypts exactly once, and nothing else has any effect. The clocks
//! stay within the life of a skipped key.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use kwaay_core::{
    DAY, EncryptError, PrekeyUse, SKIPPED_KEY_LIFE, SenderPrekeySecret, Session, SessionKey, Time,
};
use kwaay_tests::START;

use crate::edit::{Data, Edits};
use crate::samples::{Transcript, pick, rng};

/// So many skipped keys are kept. With more messages, an honest one could be too old.
const MAX_MESSAGES: usize = 2000;

/// A suite, and steps with whether Bob takes them.
#[derive(Arbitrary, Debug)]
pub struct Input(u8, Vec<(bool, Step)>);

/// A message is named by how many were sent after it.
#[derive(Arbitrary, Debug)]
enum Step {
    /// Sends it, and the other side gets it at once.
    Tell(Data),
    Send {
        count: u8,
    },
    Receive {
        age: u16,
    },
    Tamper {
        age: u16,
        edits: Edits,
    },
    Reload,
    MoveClock {
        days: i8,
    },
}

struct Side {
    session: Session,
    now: Time,
    may_send: bool,
}

struct Sent {
    by_bob: bool,
    plaintext: Vec<u8>,
    message: Vec<u8>,
    arrived: bool,
}

/// Runs one input.
pub fn run(Input(suite, steps): Input) {
    static NEW: LazyLock<Vec<[Vec<u8>; 2]>> =
        LazyLock::new(|| Transcript::all().iter().map(new_sessions).collect());
    let side = |index: usize| Side {
        session: Session::import(&pick(&NEW, suite)[index]).unwrap(),
        now: START,
        may_send: index == 0,
    };
    let (mut sides, mut sent, rng) = ([side(0), side(1)], Vec::<Sent>::new(), &mut rng());
    for (is_bob, step) in steps {
        let [alice, bob] = &mut sides;
        let (side, other) = if is_bob { (bob, alice) } else { (alice, bob) };
        let mut send = |sent: &mut Vec<Sent>, plaintext: Vec<u8>| match side
            .session
            .encrypt(&plaintext, side.now, rng)
        {
            Ok(message) => sent.push(Sent { by_bob: is_bob, plaintext, message, arrived: false }),
            Err(error) => assert!(error == EncryptError::NotEstablished && !side.may_send),
        };
        let (before, room) = (sent.len(), MAX_MESSAGES - sent.len());
        match step {
            Step::Tell(Data(plaintext)) if room > 0 => {
                send(&mut sent, plaintext);
                sent[before..].iter_mut().for_each(|sent| other.receive(!is_bob, sent));
            }
            Step::Send { count } => {
                (0..count % 64).take(room).for_each(|number| send(&mut sent, vec![number]));
            }
            Step::Receive { age } if before > 0 => {
                side.receive(is_bob, &mut sent[before - 1 - usize::from(age) % before]);
            }
            Step::Tamper { age, edits } if before > 0 => {
                let changed = edits.apply(&sent[before - 1 - usize::from(age) % before].message);
                if sent.iter().all(|sent| sent.message != changed) {
                    side.refuse(&changed);
                }
            }
            Step::Reload => side.session = Session::import(&side.session.export()).unwrap(),
            Step::MoveClock { days } => {
                let moved = side.now.unix() - START.unix() + i64::from(days) * DAY;
                side.now = Time::from_unix(START.unix() + moved.rem_euclid(SKIPPED_KEY_LIFE));
            }
            _ => {}
        }
    }
}

impl Side {
    fn receive(&mut self, is_bob: bool, sent: &mut Sent) {
        if sent.arrived || sent.by_bob == is_bob {
            return self.refuse(&sent.message);
        }
        assert_eq!(self.session.decrypt(&sent.message).as_ref(), Ok(&sent.plaintext));
        (sent.arrived, self.may_send) = (true, true);
    }

    fn refuse(&mut self, message: &[u8]) {
        let before = self.session.export();
        assert!(self.session.decrypt(message).is_err());
        assert!(self.session.export() == before);
    }
}

/// Alice's and Bob's exported side of a session with no message yet.
fn new_sessions(transcript: &Transcript) -> [Vec<u8>; 2] {
    let Transcript { alice, bob, .. } = transcript;
    let (secret, prekey) = bob.receiver_prekey(PrekeyUse::OneTime, START, &mut rng());
    let own = SenderPrekeySecret::import(transcript.file("sender.secret")).unwrap();
    let (key, handshake) = alice.send(own, &prekey.verify(bob.peer(), START).unwrap()).unwrap();
    let checked = handshake.verify(alice.peer().address(), START).unwrap();
    let export = |key: SessionKey| Session::new(key).export().to_vec();
    [key, bob.receive(secret, checked).unwrap()].map(export)
}
