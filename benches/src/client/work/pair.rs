//! Work for one device, or between two.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kwaay_client::MAX_BODY;
use kwaay_proto::{Call, Post, Request, Wait};
use kwaay_tests::Turn;
use prost::Message;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::strangers::Hub;
use super::{SHORT, Sizes, until_done};
use crate::client::device::{Device, Heard, Interface};
use crate::client::site::Site;
use crate::report::COUNT;

/// The most `kwaay send` processes that run at once.
const PROCESSES: usize = 20;

pub async fn sign_up(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    for _ in 0..sizes.rounds {
        let (mut device, before) = (site.newcomer().await?, site.stored_bytes()?);
        let (url, suite) = (site.relay.url(), site.args.suite);
        site.measure("sign_up", until_done(device.register(&url, suite))).await?;
        let stored = site.stored_bytes()?.saturating_sub(before);
        site.samples.bytes("device_on_server", stored);
    }
    Ok(())
}

/// From `send` until the peer's follower has the message. The sender follows too.
pub async fn messages(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    for _ in 0..sizes.rounds {
        let (mut alice, mut bob) = (site.user().await?, site.user().await?);
        let (_, mut heard) = (alice.follow().await?, bob.follow().await?);
        site.followers = 2;
        site.measure("first_message", deliver(&mut alice, &bob.name, &mut heard)).await?;
        site.measure("later_message", deliver(&mut alice, &bob.name, &mut heard)).await?;
    }
    Ok(())
}

async fn deliver(
    from: &mut Device<'_>,
    to: &str,
    heard: &mut watch::Receiver<Heard>,
) -> Result<Instant> {
    let before = heard.borrow().lines;
    from.send(&[to], SHORT).await?;
    let heard = heard.wait_for(|heard| heard.lines > before).await.ok();
    heard.and_then(|heard| Some(heard.last.as_ref()?.1)).context("the follower ended")
}

/// Single calls by a device that is not following.
pub async fn calls(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let mut hub = Hub { device: site.user().await?, contacts: 0 };
    for &contacts in &sizes.contacts {
        let suffix = hub.grow(site, contacts, sizes).await?;
        let hub = &mut hub.device;
        for _ in 0..sizes.rounds {
            let mut friend = site.user().await?;
            let steps = [
                ("first_send", "", SHORT),
                ("send", "receive", SHORT),
                ("send_1mib", "receive_1mib", MAX_BODY),
            ];
            for (send, receive, len) in steps {
                let label = format!("{send}{suffix}");
                let cost = site.measure(&label, until_done(hub.send(&[&friend.name], len))).await?;
                let post = cost.turns.iter().find(|turn| body_of::<Post>(turn).is_some());
                if let (Some(post), Some(syncs), SHORT) = (post, cost.syncs, len) {
                    let before = syncs.iter().filter(|&&sync| sync < post.at).count();
                    site.samples.record(
                        &format!("{label}_syncs_before_post"),
                        COUNT,
                        before as f64,
                    );
                }
                friend.receive(1).await?;
                if !receive.is_empty() {
                    friend.send(&[&hub.name], len).await?;
                    site.measure(&format!("{receive}{suffix}"), until_done(hub.receive(1))).await?;
                }
                // Each takes the other's receipt now, and not in the next measurement.
                friend.receive(0).await?;
                hub.receive(0).await?;
            }
        }
    }
    Ok(())
}

/// Short messages on a session that is in place, one after another and then all at once.
pub async fn sends(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut alice, mut bob) = (site.user().await?, site.user().await?);
    alice.send(&[&bob.name], SHORT).await?;
    bob.receive(1).await?;
    alice.receive(0).await?;
    let most = if matches!(site.interface, Interface::Command(_)) { PROCESSES } else { 200 };
    for (manner, turns, each) in
        [("in_turn", sizes.pick(20, 3), 1), ("at_once", 1, sizes.pick(most, 5))]
    {
        let (count, to) = (turns * each, vec![&*bob.name; each]);
        let work = async {
            for _ in 0..turns {
                alice.send(&to, SHORT).await?;
            }
            Ok(Instant::now())
        };
        let cost = site.measure(&format!("send_{count}_{manner}"), work).await?;
        let rate = count as f64 / cost.time.as_secs_f64();
        site.samples.record(&format!("sends_{manner}"), "a second", rate);
        bob.receive(count).await?;
        alice.receive(0).await?;
    }
    Ok(())
}

/// An hour of following, worked out from a few long polls that the server ends early.
pub async fn idle(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut device, rounds) = (site.user().await?, sizes.pick(4, 1));
    let before = site.relay.traffic();
    device.follow().await?;
    let polls = timeout(Duration::from_secs(120), async {
        loop {
            let turns = site.relay.turns_since(before).into_iter();
            let seconds = |turn: &Turn| {
                let request = Request::decode(body_of::<Wait>(turn)?).ok()?;
                Some(Wait::decode(request.call).ok()?.seconds).filter(|&seconds| seconds > 0)
            };
            // The first poll may differ from those that follow.
            let polls =
                Vec::from_iter(turns.filter_map(|turn| Some((seconds(&turn)?, turn))).skip(1));
            if polls.len() > rounds {
                return polls;
            }
            sleep(Duration::from_millis(100)).await;
        }
    });
    let polls = polls.await.context("the device makes no long polls")?;
    let [from, to] = [0, rounds].map(|nth| (polls[nth].1.at, polls[nth].1.before));
    let asked: u32 = polls[..rounds].iter().map(|(seconds, _)| seconds).sum();
    let cost = site.between(from, to)?;
    site.record_counts("idle_hour", &cost, 3600.0 / f64::from(asked));
    Ok(())
}

/// The start of a request's body, if it is for the call `C`.
fn body_of<C: Call>(turn: &Turn) -> Option<&[u8]> {
    let rest = turn.opening.strip_prefix(format!("POST /v1/{} ", C::NAME).as_bytes())?;
    rest.get(rest.windows(4).position(|bytes| bytes == b"\r\n\r\n")? + 4..)
}
