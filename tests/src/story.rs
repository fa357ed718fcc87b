//! Many honest senders write to one recipient while every one-time pool is empty, and a few
//! accounts spoil every batch that they can, on both sides.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kwaay_client::{Client, State, Suite};

use crate::{Host, Puppet};

/// How the story went.
#[derive(Debug)]
pub struct Outcome {
    /// How often everybody came online until every message was read and confirmed.
    pub rounds: usize,
    /// The batches of the recipient that were spoiled.
    pub spoiled: usize,
    /// The resets that the recipient sent.
    pub resets: usize,
}

/// Runs it under the server's default limits. No user does more than come online.
pub async fn spoiled_batches(senders: usize, spoilers: usize) -> Result<Outcome> {
    let host = Host::new(0).await?;
    let bob = host.device("bob").prekeys(0).register("bob").await?;
    let names: Vec<_> = (0..senders).map(|number| format!("sender{number}")).collect();
    let mut gang = Vec::new();
    for number in 0..spoilers as u64 {
        let name = format!("spoiler{number}");
        gang.push(Puppet::register(host.clone(), &name, Suite::Hybrid, host.now(), number).await?);
    }
    for name in &names {
        host.device(name)
            .prekeys(0)
            .register(name)
            .await?
            .send_with_id("bob", "hello", name)
            .await?;
    }

    let mut outcome = Outcome { rounds: 0, spoiled: 0, resets: 0 };
    let mut arrived = BTreeSet::new();
    let mut waiting: Vec<_> = names.iter().collect();
    while !waiting.is_empty() {
        outcome.rounds += 1;
        ensure!(outcome.rounds <= 3, "{} messages are still not confirmed", waiting.len());
        host.pass(60).await?;
        spoil(&mut gang, &host, &bob).await?;
        let report = bob.sync().await?;
        outcome.spoiled += report.batches.iter().filter(|batch| batch.aborted).count();
        outcome.resets += report.resets;
        while let unread = bob.unread().await?
            && !unread.is_empty()
        {
            for message in unread.iter() {
                ensure!(
                    message.text() == Some(message.from.as_str()),
                    "{message:?} is not as sent"
                );
                ensure!(arrived.insert(message.from.to_string()), "{message:?} came twice");
            }
            unread.mark_read().await?;
        }
        for name in std::mem::take(&mut waiting) {
            let sender = host.device(name).open().await?;
            spoil(&mut gang, &host, &sender).await?;
            sender.sync().await?;
            if sender.outgoing("hello").await?.is_none_or(|sent| sent.state != State::Delivered) {
                waiting.push(name);
            }
        }
    }
    ensure!(arrived.len() == senders, "only {} of {senders} messages arrived", arrived.len());
    host.close().await;
    Ok(outcome)
}

async fn spoil(gang: &mut [Puppet], host: &Host, victim: &Client) -> Result<()> {
    for spoiler in gang {
        spoiler.spoil(victim.address(), host.now()).await?;
    }
    Ok(())
}
