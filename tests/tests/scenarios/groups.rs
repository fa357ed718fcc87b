//! Messages to many.

use kwaay_client::{
    Cause, Client, Code, Draft, Error, InputError, MAX_BODY, MAX_MEMBERS, Outgoing, State,
};
use kwaay_primitives::{Secret, aead};
use kwaay_proto::envelope::Content;
use kwaay_proto::{Envelope, Fetch, Parcel, Payload, Post, payload};
use kwaay_tests::Host;
use prost::Message;

use crate::tools::*;

fn members(outgoing: &Outgoing) -> Vec<(&str, State, Option<Cause>)> {
    outgoing.members.iter().map(|it| (it.name.as_str(), it.state, it.reason)).collect()
}

async fn latest(client: &Client, outgoing: &Outgoing) -> Outgoing {
    client.outgoing(outgoing.id.as_str()).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_post_takes_one_request_and_leaves_one_copy_on_ones_own_device() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let (carol, dave) = (user(&host, "carol", 1).await, user(&host, "dave", 1).await);
    let (laptop, tablet) = (link(&host, "laptop", &alice).await, link(&host, "tablet", &bob).await);
    let (typed, readers) =
        (["dave", " Bob ", "carol", "", "bob", "alice"], [&bob, &tablet, &carol, &dave, &laptop]);
    alice.send_to_many(typed, "team", "first").await.unwrap();
    settle(&[&readers[..], &[&alice]].concat()).await;

    let (alice, tap) = tapped(&host, "alice").await;
    let sent = alice.send_to_many(typed, "team", "x".repeat(5000)).await.unwrap();
    assert_eq!(names(&tap.calls()), ["post"]);
    let post = &decoded::<Post>(&tap.calls())[0];
    assert_eq!((post.bodies.len(), post.parcels.len()), (1, readers.len()));
    // The laptop's parcel also has news of the message's states.
    let is_a_members = |it: &&Parcel| !it.recipient.as_ref().unwrap().address.starts_with("alice/");
    let sizes: Vec<_> = post.parcels.iter().filter(is_a_members).map(Parcel::encoded_len).collect();
    println!("members' devices take {sizes:?} bytes");
    assert!(sizes.len() == 4 && sizes.iter().all(|&size| size <= 400));
    for reader in readers {
        let unread = reader.receive().await.unwrap();
        let [_, message] = &unread[..] else { panic!("{unread:?}") };
        assert_eq!((&message.id, message.conversation.as_deref()), (&sent.id, Some("team")));
        assert!(message.members.iter().map(|name| name.as_str()).eq(["bob", "carol", "dave"]));
    }
    settle(&[&alice, &laptop]).await;
    for device in [&alice, &laptop] {
        let delivered = ["bob", "carol", "dave"].map(|name| (name, State::Delivered, None));
        assert_eq!(members(&latest(device, &sent).await), delivered);
    }
}

#[tokio::test]
async fn a_member_that_is_unknown_blocked_full_or_changed_holds_up_nobody() {
    let host = Host::with_limits(0, |limits| limits.mailbox_bytes = 1 << 20).await.unwrap();
    let (alice, bob) = pair(&host).await;
    let (changed, full) = (user(&host, "changed", 1).await, user(&host, "full", 1).await);
    alice.verify("changed").await.unwrap();
    let newcomer = take_name(&host, "newcomer", &changed).await;
    alice.block("blocked").await.unwrap();
    alice.send("full", "x".repeat(90_000)).await.unwrap();

    let all = ["blocked", "bob", "changed", "full", "unknown"];
    let sent = alice.send_to_many(all, "team", "x".repeat(20_000)).await.unwrap();
    let expected = [
        ("blocked", State::Failed, Some(Cause::Blocked)),
        ("bob", State::Sent, None),
        ("changed", State::Queued, Some(Cause::IdentityChanged)),
        ("full", State::Queued, Some(Cause::MailboxFull)),
        ("unknown", State::Failed, Some(Cause::UnknownAccount)),
    ];
    assert_eq!(members(&sent), expected);
    assert_eq!(
        [read(&bob).await.len(), read(&newcomer).await.len(), read(&full).await.len()],
        [1, 0, 1]
    );

    accept(&alice, "changed").await;
    next_day(&host, &[&alice, &newcomer, &full]).await;
    let states = latest(&alice, &sent).await.members.into_iter().map(|it| it.state);
    assert!(states.eq([
        State::Failed,
        State::Delivered,
        State::Delivered,
        State::Delivered,
        State::Failed
    ]));
}

#[tokio::test]
async fn a_member_cannot_alter_the_body_for_another() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let ((bob, tap), mut mallory) = (tapped(&host, "bob").await, puppet(&host, "mallory").await);
    let mut session = mallory.greet(alice.address(), "hi", host.now()).await.unwrap();
    settle(&[&alice, &bob]).await;
    alice.send_to_many(["bob", "mallory"], "team", "pay 100").await.unwrap();

    // Mallory takes the key from her own letter, and the server gives Bob what she makes with it.
    let hers = mallory.call(Fetch::default()).await.unwrap().deliveries.pop().unwrap();
    let content = Envelope::decode(hers.envelope).unwrap().content;
    let Some(Content::Ciphertext(ciphertext)) = content else { panic!("{content:?}") };
    let content =
        Payload::decode(&session.decrypt(&ciphertext.message).unwrap()[..]).unwrap().content;
    let Some(payload::Content::Shared(shared)) = content else { panic!("{content:?}") };
    let (key, nonce) = (Secret::copy_of(shared.key.as_array().unwrap()), [0; aead::NONCE_LEN]);
    let mut plaintext = aead::open(&key, &nonce, &[], &hers.body).unwrap();
    let place = plaintext.windows(7).position(|text| text == b"pay 100").unwrap();
    plaintext[place + 4] = b'9';
    let (mut forged, mut mail) = (Vec::new(), withhold(&host, &tap).await);
    aead::seal(&key, &nonce, &[], &plaintext, &mut forged);
    mail[0].body = forged.into();
    slip_in(&tap, mail);

    assert_eq!(read(&bob).await, NOTHING);
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: pay 100"]);
}

#[tokio::test]
async fn one_who_is_left_out_cannot_read_the_next_post_even_with_all_its_mail() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let dave = user(&host, "dave", 1).await;
    user(&host, "carol", 1).await;
    let ((bob, to_bob), (carol, to_carol)) =
        (tapped(&host, "bob").await, tapped(&host, "carol").await);
    alice.send_to_many(["bob", "carol", "dave"], "team", "to all").await.unwrap();
    settle(&[&bob, &dave, &alice]).await;
    assert_eq!(read(&carol).await, ["alice: to all"]);

    alice.send_to_many(["bob", "dave"], "team", "without Carol").await.unwrap();
    assert_eq!(withhold(&host, &to_carol).await, []);
    slip_in(&to_carol, withhold(&host, &to_bob).await);
    assert_eq!(carol.sync().await.unwrap().resets, 1);
    next_day(&host, &[&alice, &carol]).await;
    assert_eq!(read(&carol).await, NOTHING);
    assert_eq!(read(&bob).await, ["alice: to all", "alice: without Carol"]);
}

#[tokio::test]
async fn a_used_id_takes_no_other_members_conversation_or_type() {
    let host = host().await;
    let ((alice, bob), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let draft = |to: &[&str], conversation| Draft::to_many(to, conversation).id("m").body("x");
    alice.send_draft(draft(&["bob", "carol"], "team")).await.unwrap();
    settle(&[&bob, &carol, &alice]).await;
    let again = alice.send_draft(draft(&["carol", "bob", "bob"], "team")).await.unwrap();
    assert_eq!(again.state, State::Delivered);
    for other in [
        draft(&["bob"], "team"),
        draft(&["bob", "carol"], "other"),
        draft(&["bob", "carol"], "team").content_type("reaction"),
    ] {
        assert!(matches!(alice.send_draft(other).await, Err(Error::IdInUse(_))));
    }
}

#[tokio::test]
async fn a_member_whose_post_was_refused_gets_its_messages_in_order() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("post", Fault::Refuse(Code::MailboxFull, 5));
    alice.send_to_many(["bob"], "team", "one").await.unwrap();
    tap.clear();
    alice.send("bob", "two").await.unwrap();
    host.pass(5).await.unwrap();
    alice.send_to_many(["bob"], "team", "three").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: one", "alice: two", "alice: three"]);
}

#[tokio::test]
async fn a_content_type_arrives_with_its_message() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send_draft(Draft::to("bob").content_type(" reaction ").body("+1")).await.unwrap();
    alice.send_draft(Draft::to_many(["bob"], "team").content_type("text/markdown")).await.unwrap();
    alice.send("bob", "plain").await.unwrap();
    let unread = bob.receive().await.unwrap();
    let types: Vec<_> = unread.iter().map(|it| it.content_type.as_deref()).collect();
    assert_eq!(types, [Some("reaction"), Some("text/markdown"), None]);
}

#[tokio::test]
async fn bad_input_is_refused_by_its_cause_and_queues_nothing() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let refusal = async |draft| alice.send_draft(draft).await.unwrap_err();
    let crowd = (0..=MAX_MEMBERS).map(|number| format!("member{number}"));
    for (draft, fault) in [
        (Draft::to_many([""; 0], "team"), InputError::NoRecipients),
        (Draft::to_many([" ", "alice"], "team"), InputError::NoRecipients),
        (Draft::to_many(crowd, "team"), InputError::TooManyRecipients),
        (Draft::to_many(["bob"], ""), InputError::Conversation),
        (Draft::to_many(["bob"], "my team"), InputError::Conversation),
        (Draft::to("bob").content_type("a\nb"), InputError::ContentType),
        (Draft::to("bob").attach_as("file", "x".repeat(256), ""), InputError::FileName),
        ((0..33).fold(Draft::to("bob"), |draft, _| draft.attach("file")), InputError::TooManyFiles),
    ] {
        assert!(matches!(refusal(draft).await, Error::Input(found) if found == fault), "{fault}");
    }
    assert!(matches!(refusal(Draft::to_many(["bob", "no name"], "team")).await, Error::Name(_)));
    let long = Draft::to_many(["bob"], "team").body(vec![0; MAX_BODY + 1]);
    assert!(matches!(refusal(long).await, Error::TooLarge));
    assert!(alice.status().await.unwrap().undelivered.is_empty() && tap.calls().is_empty());
}
