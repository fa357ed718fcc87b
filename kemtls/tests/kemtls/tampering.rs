//! Every message of every handshake is changed, dropped, repeated and reordered: once as records
//! on the wire, and once in the clear, as if the attacker could undo the encryption.

use crate::*;

#[derive(Clone, Copy, Debug)]
enum Attack {
    Flip(usize),
    Drop,
    Repeat,
    /// Delivers it behind its sender's next message.
    Delay,
}

/// Every position near the ends, where the fields are, and a spread between them.
fn attacks(len: usize) -> impl Iterator<Item = Attack> {
    let positions = (0..len).filter(move |&at| at < 12 || at + 6 >= len || at % 97 == 0);
    positions.map(Attack::Flip).chain([Attack::Drop, Attack::Repeat, Attack::Delay])
}

/// Applies an attack to the unit at `target`, counting both directions from zero.
#[derive(Default)]
struct Wire {
    plan: Option<(usize, Attack)>,
    lengths: Vec<usize>,
    held: [Option<Vec<u8>>; 2],
}

impl Wire {
    fn new(target: usize, attack: Attack) -> Self {
        Self { plan: Some((target, attack)), ..Self::default() }
    }

    fn carry(&mut self, direction: usize, units: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let mut delivered = Vec::new();
        for mut unit in units {
            let plan = self.plan.filter(|(target, _)| *target == self.lengths.len());
            self.lengths.push(unit.len());
            match plan.map(|(_, attack)| attack) {
                Some(Attack::Flip(at)) => {
                    unit[at] ^= 1 << (at % 8);
                    delivered.push(unit);
                }
                Some(Attack::Drop) => {}
                Some(Attack::Repeat) => delivered.extend([unit.clone(), unit]),
                Some(Attack::Delay) => self.held[direction] = Some(unit),
                None => delivered.extend([unit].into_iter().chain(self.held[direction].take())),
            }
        }
        delivered
    }

    /// Whether these sides may have completed before the attack shows. As in TLS, the sender of the
    /// last message cannot see its fate, and a copy comes after an intact original.
    fn allows(&self, target: usize, attack: Attack, complete: [bool; 2]) -> bool {
        let is_finished = self.lengths.get(target) == self.lengths.last();
        let most = match attack {
            Attack::Repeat => 1 + usize::from(is_finished),
            _ => usize::from(target + 1 == self.lengths.len()),
        };
        complete.into_iter().filter(|&done| done).count() <= most
    }

    fn run_records(&mut self, pair: &mut Pair) {
        for _ in 0..4 {
            let mut direction = 0;
            pair.round_trip(|bytes| {
                direction ^= 1;
                self.carry(direction, split_records(&bytes)).concat()
            });
        }
    }

    /// Whether each side completed, and whether either reported an error.
    fn run_messages(&mut self, setup: &Setup) -> ([bool; 2], bool) {
        let client =
            Handshake::client(setup.client.clone().into(), NAME, setup.known.as_ref(), now());
        let mut sides = [client.unwrap(), Handshake::server(setup.server.clone().into(), now())];
        let mut failed = false;
        let mut flight = drain(&mut sides[0]).0;
        for turn in 0..8 {
            let receiver = &mut sides[1 - turn % 2];
            let mut messages = self.carry(turn % 2, std::mem::take(&mut flight)).into_iter();
            while let Some(message) = messages.next() {
                failed |= receiver.receive(&message).is_err();
                let (sent, skip) = drain(receiver);
                flight.extend(sent);
                if skip {
                    messages.next();
                }
            }
        }
        (sides.map(|side| side.stage() == Stage::Complete), failed)
    }
}

/// The messages to send, and whether the next one from the peer is to be skipped.
fn drain(handshake: &mut Handshake) -> (Vec<Vec<u8>>, bool) {
    let (mut sent, mut skip) = (Vec::new(), false);
    while let Some(event) = handshake.next_event() {
        match event {
            Event::Send(message) => sent.push(message),
            Event::Skip(_) => skip = true,
            Event::WriteKey(_) | Event::ReadKey(_) => {}
        }
    }
    (sent, skip)
}

/// The early certificate in a fallback: its content is thrown away unread, and sent again.
fn is_skipped(setup: &Setup, target: usize) -> bool {
    setup.mode == Mode::Fallback && setup.mutual && target == 1
}

#[test]
fn tampering_with_any_record_ends_in_an_alert() {
    for setup in Setup::all() {
        let mut honest = Wire::default();
        honest.run_records(&mut setup.start());
        for (target, &len) in honest.lengths.iter().enumerate() {
            for attack in attacks(len) {
                let case = format!("{} {} {target} {attack:?}", setup.mode, setup.mutual);
                let (mut wire, mut pair) = (Wire::new(target, attack), setup.start());
                wire.run_records(&mut pair);
                if is_skipped(&setup, target) && matches!(attack, Attack::Flip(5..)) {
                    pair.assert_connected();
                    continue;
                }
                let complete =
                    [&pair.client, &pair.server].map(|side| side.stage() == Stage::Complete);
                assert!(honest.allows(target, attack, complete), "{case}");
                // A side that waits for bytes that will not come gives up, with an alert.
                let _ = (pair.client.time_out(), pair.server.time_out());
                wire.run_records(&mut pair);
                let errors =
                    [pair.client.check(), pair.server.check()].map(|side| side.expect_err(&case));
                assert!(errors.iter().any(|error| error.alert().is_some()), "{case}");
                assert!(!pair.client.can_send() && !pair.server.can_send(), "{case}");
            }
        }
    }
}

#[test]
fn tampering_with_any_decrypted_message_is_caught_without_the_record_layer() {
    for setup in Setup::all() {
        let mut honest = Wire::default();
        assert_eq!(honest.run_messages(&setup), ([true; 2], false));
        for (target, &len) in honest.lengths.iter().enumerate() {
            for attack in attacks(len).filter(|_| !is_skipped(&setup, target)) {
                let case = format!("{} {} {target} {attack:?}", setup.mode, setup.mutual);
                let (complete, failed) = Wire::new(target, attack).run_messages(&setup);
                assert!(honest.allows(target, attack, complete), "{case}");
                // The other attacks may leave both sides waiting, which the deadline ends.
                assert!(failed || !matches!(attack, Attack::Repeat), "{case}");
            }
        }
    }
}

#[test]
fn a_hello_of_any_other_length_is_refused() {
    let setup = Setup::new(Mode::Pdk, false);
    let hello = setup.start().client.take_outgoing().split_off(5);
    let config = Arc::new(setup.server);
    for len in (4..hello.len() + 3).filter(|&len| len != hello.len()) {
        let mut message = hello.clone();
        message.resize(len, 0);
        message[1..4].copy_from_slice(&(len as u32 - 4).to_be_bytes()[1..]);
        let outcome = Handshake::server(config.clone(), now()).receive(&message);
        assert_eq!(outcome, Err(Error::Malformed("handshake message")), "{len}");
    }
}
