//! What goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use kwaay_client::{Client, Event, Outgoing, Report, State};

pub fn notice(text: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "kwaay: {text}");
}

pub fn report(report: &Report) {
    for batch in &report.batches {
        let count = plural(batch.handshakes, "handshake");
        if batch.aborted {
            notice(format_args!("a batch of {count} was spoiled; its senders will start again"));
        } else if batch.shared {
            notice(format_args!("opened a batch of {count} on a shared prekey"));
        }
    }
    if report.resets > 0 {
        notice(format_args!("asked for {} to be started again", plural(report.resets, "session")));
    }
}

/// The events that have been shown, so that `--follow` shows each once.
#[derive(Default)]
pub struct Notices(Vec<Event>);

impl Notices {
    pub async fn show(&mut self, client: &Client) -> Result<()> {
        let events = client.events().await?;
        events.iter().filter(|event| !self.0.contains(event)).filter_map(describe).for_each(notice);
        self.0 = events;
        Ok(())
    }

    /// Says why a message from `send` is not with the server yet, and what will get it there.
    pub async fn queued(&mut self, client: &Client, Outgoing { to, cause, .. }: &Outgoing) {
        let is_theirs = |event: &Event| matches!(event, Event::IdentityChanged(c) if c.name == *to);
        let change = client.events().await.unwrap_or_default().into_iter().find(is_theirs);
        match change.as_ref().and_then(describe) {
            Some(change) => notice(format_args!("the message is queued: {change}")),
            None => notice(format_args!(
                "the message is queued, and `kwaay receive` will try it again{}",
                because(cause)
            )),
        }
        self.0.extend(change);
    }
}

fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::IdentityChanged(contact) => format!(
            "the identity of {name} has changed, so nothing is sent there ({} held); compare \
             `kwaay verify {name}` with them, then add --accept",
            plural(contact.held as usize, "message"),
            name = contact.name,
        ),
        Event::Undelivered(message) => {
            format!("{} (`kwaay dismiss` clears this)", outgoing(message))
        }
        Event::Restored => {
            "this device was restored from an old copy and has started afresh; what \
             came after that copy is forgotten (`kwaay dismiss` clears this)"
                .into()
        }
        Event::InboxFull => {
            "fetching is paused until you run `kwaay receive`, and accept or block the contacts \
             whose messages are held"
                .into()
        }
        Event::RefillFailed(cause) => format!("could not publish new prekeys: {cause}"),
        Event::NewerFormat(name) => format!(
            "{name} wrote in a newer format than this version knows; upgrade kwaay, and it will \
             arrive (`kwaay dismiss` clears this)"
        ),
        _ => return None,
    })
}

pub fn outgoing(Outgoing { id, to, state, cause, .. }: &Outgoing) -> String {
    let verb = if *state == State::Failed { "" } else { "is " };
    format!("message {id} to {to} {verb}{state}{}", because(cause))
}

fn because(cause: &Option<String>) -> String {
    cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default()
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
