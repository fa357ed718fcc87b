use std::sync::Arc;

use kwaay_client::{Client, Error, Event, Removed, State};
use kwaay_core::{Party, RosterError, Suite};
use kwaay_proto::{Code, Device, Lookup, Roster, Statement};
use kwaay_tests::{DAY, Host};

use crate::support::*;

async fn link(host: &Arc<Host>, folder: &str, existing: &Client) -> Result<Client, Error> {
    let new = host.device(folder).prekeys(1).join(existing.name().as_str()).await?;
    assert!(matches!(new.sync().await, Err(Error::NotLinked)));
    existing.link(&new.link_code().to_string().to_uppercase()).await?;
    new.sync().await?;
    Ok(new)
}

fn offer(roster: Roster) -> Fault {
    rewrite(move |answer: &mut Roster| *answer = roster.clone())
}

#[tokio::test]
async fn a_message_reaches_every_device_of_both_accounts() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let number = alice.verify("bob").await.unwrap().safety_number;
    let laptop = link(&host, "laptop", &bob).await.unwrap();
    let tablet = link(&host, "tablet", &laptop).await.unwrap();

    // Alice knows of one device, and Bob's first of two.
    let sent = alice.send("bob", "to all").await.unwrap();
    assert!(sent.devices.len() == 3 && sent.devices.iter().all(|(_, state)| *state == State::Sent));
    bob.send("alice", "reply").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: to all"]);
    for other in [&laptop, &tablet] {
        let unread = other.receive().await.unwrap();
        let seen: Vec<_> =
            unread.iter().map(|m| (m.from.as_str(), m.to.as_str(), m.text().unwrap())).collect();
        assert_eq!(seen, [("alice", "bob", "to all"), ("bob", "alice", "reply")]);
        assert_eq!(other.verify("alice").await.unwrap().safety_number, number);
    }
    assert_eq!(read(&alice).await, ["bob: reply"]);
    assert_eq!(alice.verify("bob").await.unwrap().safety_number, number);
    assert_eq!(alice.events().await.unwrap(), []);
}

#[tokio::test]
async fn a_linked_device_may_be_the_first_to_write() {
    let host = host().await;
    let ((alice, bob), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let laptop = link(&host, "laptop", &alice).await.unwrap();
    for recipient in [&bob, &carol] {
        laptop.send(recipient.name().as_str(), "hi").await.unwrap();
        assert_eq!(read(recipient).await, ["alice: hi"]);
    }
}

#[tokio::test]
async fn a_removed_device_gets_nothing_more_even_if_the_server_forgets() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let stolen = link(&host, "stolen", &bob).await.unwrap();
    stolen.send("alice", "before").await.unwrap();
    assert_eq!(read(&alice).await, ["bob: before"]);
    stolen.sync().await.unwrap();
    let backup = host.offline(|file| Ok(std::fs::read(file)?)).await.unwrap();
    bob.unlink(stolen.address().device).await.unwrap();
    assert!(matches!(stolen.sync().await, Err(Error::Removed(Removed::Unlinked))));
    assert_eq!(
        alice.send("bob", "after").await.unwrap().devices,
        [(bob.address().clone(), State::Sent)]
    );

    host.offline(|file| Ok(std::fs::write(file, backup)?)).await.unwrap();
    stolen.send("alice", "forged").await.unwrap();
    host.pass(DAY).await.unwrap();
    assert_eq!([read(&alice).await, read(&stolen).await], [NOTHING; 2]);
    assert_eq!(read(&bob).await, ["bob: before", "alice: after"]);
    bob.unlink(stolen.address().device).await.unwrap();
    assert!(matches!(stolen.sync().await, Err(Error::Removed(Removed::Unlinked))));
}

#[tokio::test]
async fn a_device_that_the_server_slipped_in_is_an_identity_change() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let before = alice.verify("bob").await.unwrap().safety_number;
    let spy = Party::generate(Suite::Hybrid, "bob/2", &mut rand::rng()).unwrap();
    let device = Device { number: 2, identity: spy.peer().identity().as_bytes().to_vec().into() };
    let slipped =
        Statement { device: Some(device.clone()), signer: 1, signature: vec![0; 2484].into() };
    tap.set("lookup", rewrite(move |roster: &mut Roster| roster.statements.push(slipped.clone())));
    let contact = alice.verify("bob").await.unwrap();
    assert!(contact.changed && contact.safety_number != before);
    assert_eq!(alice.events().await.unwrap(), [Event::IdentityChanged(contact)]);
    assert_eq!(alice.send("bob", "secret").await.unwrap().state, State::Queued);

    // Nor can it swap the device that a code names.
    let new = host.device("new").join("bob").await.unwrap();
    let (bob_again, tap) = tapped(&host, "bob").await;
    tap.set(
        "joining",
        rewrite(move |joining: &mut Device| joining.identity = device.identity.clone()),
    );
    assert!(matches!(bob_again.link(&new.link_code().to_string()).await, Err(Error::BadAnswer(_))));
    assert_eq!(bob.status().await.unwrap().devices.len(), 1);
}

#[tokio::test]
async fn an_account_has_one_to_eight_devices() {
    let host = host().await;
    let bob = user(&host, "bob", 1).await;
    assert!(matches!(bob.unlink(1).await, Err(Error::Roster(RosterError::LastDevice))));
    for number in 2..=8 {
        link(&host, &format!("bob{number}"), &bob).await.unwrap();
    }
    assert!(link(&host, "bob9", &bob).await.unwrap_err().to_string().contains("at most 8"));
}

#[tokio::test]
async fn a_stranger_in_the_own_account_gets_nothing_and_cannot_be_accepted() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let spy = Party::generate(Suite::Hybrid, "alice/1", &mut rand::rng()).unwrap();
    let first = Device { number: 1, identity: spy.peer().identity().as_bytes().to_vec().into() };
    tap.set("lookup", offer(Roster { first: Some(first), ..Roster::default() }));
    assert!(matches!(alice.verify("alice").await, Err(Error::BadAnswer(_))));
    assert_eq!(alice.events().await.unwrap(), []);
    assert_eq!(alice.send("bob", "secret").await.unwrap().devices.len(), 1);
}

#[tokio::test]
async fn linking_goes_on_after_a_server_has_lost_a_link_and_its_removal() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let backup = host.offline(|file| Ok(std::fs::read(file)?)).await.unwrap();
    bob.unlink(link(&host, "old", &bob).await.unwrap().address().device).await.unwrap();
    alice.verify("bob").await.unwrap();
    host.offline(|file| Ok(std::fs::write(file, backup)?)).await.unwrap();
    let new = link(&host, "new", &bob).await.unwrap();
    alice.send("bob", "hi").await.unwrap();
    assert_eq!(read(&new).await, ["alice: hi"]);
}

#[tokio::test]
async fn a_link_whose_answer_was_lost_still_gets_copies() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let laptop = host.device("laptop").join("alice").await.unwrap();
    tap.set("link", Fault::LoseAnswer);
    assert!(alice.link(&laptop.link_code().to_string()).await.is_err());
    alice.send("bob", "hi").await.unwrap();
    assert_eq!(read(&laptop).await, ["alice: hi"]);
}

#[tokio::test]
async fn an_account_that_started_anew_never_takes_back_a_removed_device() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let stolen = link(&host, "stolen", &bob).await.unwrap();
    let backup = host.offline(|file| Ok(std::fs::read(file)?)).await.unwrap();

    // The server loses the account, and the second device founds it again.
    bob.delete_account().await.unwrap();
    host.device("stolen").register("bob").await.unwrap();
    link(&host, "bob", &stolen).await.unwrap();
    let code = async |device: &Client| device.status().await.unwrap().account_code;
    assert_eq!(code(&bob).await, code(&stolen).await);
    bob.unlink(stolen.address().device).await.unwrap();

    host.offline(|file| Ok(std::fs::write(file, backup)?)).await.unwrap();
    assert!(matches!(bob.verify("bob").await, Err(Error::BadAnswer(_))));
    assert_eq!(bob.send("alice", "secret").await.unwrap().devices.len(), 1);
}

#[tokio::test]
async fn a_server_cannot_start_an_account_anew_from_one_of_its_devices() {
    let host = host().await;
    let bob = user(&host, "bob", 1).await;
    link(&host, "laptop", &bob).await.unwrap();
    let lookup = Lookup { account: "bob".into(), ..Lookup::default() };
    let first = puppet(&host, "spy").await.call(lookup).await.unwrap().statements.remove(0).device;
    for folder in ["bob", "laptop"] {
        let (device, tap) = tapped(&host, folder).await;
        tap.set("lookup", offer(Roster { first: first.clone(), ..Roster::default() }));
        assert!(matches!(device.verify("bob").await, Err(Error::BadAnswer(_))));
        assert_eq!(device.status().await.unwrap().devices.len(), 2);
    }
}

#[tokio::test]
async fn a_device_whose_number_is_taken_joins_under_another() {
    let host = host().await;
    let bob = user(&host, "bob", 1).await;
    let tap = Tap::new(&host);
    tap.set("register", Fault::Refuse(Code::DeviceTaken, 0));
    let refusal = host.device("laptop").transport(tap.clone()).join("bob").await.unwrap_err();
    assert!(matches!(refusal, Error::Refused(_)), "{refusal}");
    link(&host, "laptop", &bob).await.unwrap();
    let (laptop, second_tap) = tapped(&host, "laptop").await;
    laptop.sync().await.unwrap();
    assert_ne!(second_tap.token(), tap.token());
}

#[tokio::test]
async fn devices_that_a_restored_server_lost_are_linked_again_in_any_order() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let backup = host.offline(|file| Ok(std::fs::read(file)?)).await.unwrap();
    for folder in ["laptop", "tablet"] {
        link(&host, folder, &bob).await.unwrap();
    }
    alice.verify("bob").await.unwrap();
    for order in [["laptop", "tablet"], ["tablet", "laptop"]] {
        host.offline(|file| Ok(std::fs::write(file, &backup)?)).await.unwrap();
        let first = link(&host, order[0], &bob).await.unwrap();
        let second = link(&host, order[1], &bob).await.unwrap();
        alice.send("bob", order[0]).await.unwrap();
        for device in [&first, &second] {
            assert_eq!(read(device).await, [format!("alice: {}", order[0])]);
        }
        alice.sync().await.unwrap();
    }
}

#[tokio::test]
async fn an_old_roster_cannot_be_played_back_to_the_device_that_started_anew() {
    let host = host().await;
    let bob = user(&host, "bob", 1).await;
    let laptop = link(&host, "laptop", &bob).await.unwrap();
    link(&host, "lost", &bob).await.unwrap();
    let backup = host.offline(|file| Ok(std::fs::read(file)?)).await.unwrap();
    bob.delete_account().await.unwrap();
    host.device("laptop").register("bob").await.unwrap();
    link(&host, "bob", &laptop).await.unwrap();

    host.offline(|file| Ok(std::fs::write(file, backup)?)).await.unwrap();
    for device in [&laptop, &bob] {
        assert!(matches!(device.verify("bob").await, Err(Error::BadAnswer(_))));
        assert_eq!(device.status().await.unwrap().devices.len(), 2);
    }
}
