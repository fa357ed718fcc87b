//! The handshake and the ratchet alone, with no server and no store. Two threads talk over
//! channels of bytes, which stand for any transport: `cargo run -p kwaay-core --example channel`.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::SystemTime;

use kwaay_core::{
    AccountCode, Handshake, Identity, Party, Peer, PrekeyUse, SafetyNumber, Session, SignedPrekey,
    Suite, Time,
};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Outcome {
    let ((to_alice, from_bob), (to_bob, from_alice)) = (channel(), channel());
    let bob = std::thread::spawn(move || bob(to_alice, from_alice));
    alice(to_bob, from_bob)?;
    bob.join().expect("Bob's thread does not panic")
}

fn alice(to_bob: Sender<Vec<u8>>, from_bob: Receiver<Vec<u8>>) -> Outcome {
    let rng = &mut rand::rng();
    let alice = Party::generate(Suite::Hybrid, "alice", rng)?;
    // For deniability, publish `secret.prekey()` where anyone can read it before you use it.
    let secret = alice.sender_prekey(now(), rng);

    let bob = Peer::new("bob", Identity::from_bytes(&from_bob.recv()?)?)?;
    let prekey = SignedPrekey::from_bytes(&from_bob.recv()?)?.verify(&bob, now())?;
    let (key, handshake) = alice.send(secret, &prekey)?;
    println!("Alice sees {}", safety_number(alice.peer(), key.peer()));

    let mut session = Session::new(key);
    to_bob.send(handshake.to_bytes())?;
    to_bob.send(session.encrypt(b"Hello, Bob.", now(), rng)?)?;
    println!("Alice reads: {}", String::from_utf8(session.decrypt(&from_bob.recv()?)?)?);
    Ok(())
}

fn bob(to_alice: Sender<Vec<u8>>, from_alice: Receiver<Vec<u8>>) -> Outcome {
    let rng = &mut rand::rng();
    let bob = Party::generate(Suite::Hybrid, "bob", rng)?;
    let (secret, prekey) = bob.receiver_prekey(PrekeyUse::OneTime, now(), rng);
    to_alice.send(bob.peer().identity().as_bytes().to_vec())?;
    to_alice.send(prekey.to_bytes())?;

    let handshake = Handshake::from_bytes(&from_alice.recv()?)?;
    let checked = bob.check(handshake, b"alice", secret.id(), now())?;
    let key = bob.receive(secret, checked)?;
    println!("Bob sees   {}", safety_number(bob.peer(), key.peer()));

    let mut session = Session::new(key);
    println!("Bob reads: {}", String::from_utf8(session.decrypt(&from_alice.recv()?)?)?);
    to_alice.send(session.encrypt(b"Hello, Alice.", now(), rng)?)?;
    Ok(())
}

/// The channel is not trusted. If both people see the same number, nobody is in between.
fn safety_number(one: &Peer, other: &Peer) -> SafetyNumber {
    let code = |peer: &Peer| AccountCode::new(peer.address(), peer.identity());
    SafetyNumber::new(code(one), code(other))
}

fn now() -> Time {
    SystemTime::now().into()
}
