//! KEMTLS handshake messages, in the clear, as if an attacker could undo the record layer. A side
//! completes only on what its peer sent, and both complete if nothing is touched.

use std::collections::VecDeque;

use arbitrary::Arbitrary;
use kwaay_kemtls::{Event, Handshake, Stage};
use kwaay_tests::START;
use kwaay_tests::fixtures::SERVER_NAME;

use crate::edit::Edits;
use crate::kemtls::Setup;
use crate::samples::pick;

/// A kind of handshake, and what happens to each of its messages in turn.
#[derive(Arbitrary, Debug)]
pub struct Input(Setup, Vec<Fate>);

#[derive(Arbitrary, Debug)]
enum Fate {
    Deliver,
    /// Edits its body, and corrects the length in its header.
    Body(Edits),
    Whole(Edits),
    Drop,
    /// Delivers some earlier message of either side first.
    Behind(u8),
}

struct Side {
    handshake: Handshake,
    said: Vec<Vec<u8>>,
    accepted: Vec<Vec<u8>>,
    skips: bool,
}

/// Runs one input.
pub fn run(Input(setup, fates): Input) {
    let client = Handshake::client(setup.client(), SERVER_NAME, setup.known(), START.into());
    let mut sides = [client.unwrap(), Handshake::server(setup.server(), START.into())]
        .map(|handshake| Side { handshake, said: vec![], accepted: vec![], skips: false });
    let honest = fates.iter().all(|fate| matches!(fate, Fate::Deliver));
    let (mut fates, mut seen) = (fates.into_iter(), Vec::new());
    let mut under_way: VecDeque<_> = sides[0].events().into_iter().map(|m| (1, m)).collect();
    while let Some((to, message)) = under_way.pop_front() {
        seen.push(message.clone());
        for message in fates.next().unwrap_or(Fate::Deliver).apply(message, &seen) {
            sides[to].receive(message);
            under_way.extend(sides[to].events().into_iter().map(|answer| (1 - to, answer)));
        }
    }
    for (side, peer) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
        if side.handshake.stage() == Stage::Complete {
            let mut said = peer.said.iter();
            assert!(side.accepted.iter().all(|message| said.any(|said| said == message)));
        } else {
            assert!(!honest);
        }
    }
}

impl Fate {
    fn apply(self, message: Vec<u8>, seen: &[Vec<u8>]) -> Vec<Vec<u8>> {
        match self {
            Self::Deliver => vec![message],
            Self::Body(edits) => {
                let body = edits.apply(&message[4..]);
                vec![[&message[..1], &(body.len() as u32).to_be_bytes()[1..], &body].concat()]
            }
            Self::Whole(edits) => vec![edits.apply(&message)],
            Self::Drop => vec![],
            Self::Behind(earlier) => vec![pick(seen, earlier).clone(), message],
        }
    }
}

impl Side {
    fn receive(&mut self, message: Vec<u8>) {
        if !std::mem::take(&mut self.skips) && self.handshake.receive(&message).is_ok() {
            self.accepted.push(message);
        }
    }

    /// Takes the events, and gives the messages among them.
    fn events(&mut self) -> Vec<Vec<u8>> {
        let before = self.said.len();
        while let Some(event) = self.handshake.next_event() {
            match event {
                Event::Send(message) => self.said.push(message),
                Event::Skip(_) => self.skips = true,
                Event::WriteKey(_) | Event::ReadKey(_) => {}
            }
        }
        self.said[before..].into()
    }
}
