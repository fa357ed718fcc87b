//! What goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use kwaay_client::{Cause, Client, Contact, Delay, Event, Outgoing, Report, State};
use tokio::task::JoinHandle;

use crate::text::{self, plural};

/// More undelivered messages than this get one line for all.
const LISTED: usize = 5;

/// A shorter wait is not worth a word.
const NOTICEABLE: Duration = Duration::from_secs(2);

/// How soon the same reason for waiting is given again.
const REMINDER: Duration = Duration::from_secs(60);

const DISMISS: &str = "(`kwaay dismiss` clears this)";

pub fn notice(text: impl Display) {
    // With standard error gone there is nobody left to tell. One write keeps the line whole.
    let _ = io::stderr().write_all(format!("kwaay: {text}\n").as_bytes());
}

/// Says what the library is waiting for.
pub fn delays() -> impl Fn(Delay) + Send + Sync {
    let told = Mutex::new(Vec::<(Delay, Instant)>::new());
    move |delay| {
        let mut told = told.lock().unwrap_or_else(PoisonError::into_inner);
        told.retain(|(_, at)| at.elapsed() < REMINDER);
        if told.iter().all(|&(other, _)| other != delay) {
            told.push((delay, Instant::now()));
            notice(delay);
        }
    }
}

/// Says what the command itself is waiting for, unless it is dropped soon.
pub struct Waiting(JoinHandle<()>);

impl Waiting {
    pub fn on(what: &'static str) -> Self {
        Self(tokio::spawn(async move {
            tokio::time::sleep(NOTICEABLE).await;
            notice(format_args!("waiting for {what}"));
        }))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.abort();
    }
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

/// What a command has told by itself, and need not tell again when it ends.
#[derive(Default)]
pub enum Notices {
    #[default]
    Nothing,
    /// What has become of this message, and what holds it up.
    About(Box<Outgoing>),
    Everything,
}

impl Notices {
    /// Shows the other events, at a cost that does not grow with the undelivered messages.
    pub async fn show(&self, client: &Client) -> Result<()> {
        if !matches!(self, Self::Everything) {
            let mut listed = client.events_up_to(LISTED).await?;
            // A summary counts them all.
            let is_summed =
                |event: &Event| listed.omitted > 0 && matches!(event, Event::Undelivered(_));
            listed.events.retain(|event| is_summed(event) || !self.covers(event));
            events(&listed.events, listed.omitted);
        }
        Ok(())
    }

    fn covers(&self, event: &Event) -> bool {
        let Self::About(sent) = self else { return false };
        match event {
            Event::Undelivered(message) => (&message.id, message.author) == (&sent.id, sent.author),
            event => holds_up(event, sent),
        }
    }
}

/// Whether the event is why a message to one account is queued.
pub fn holds_up(event: &Event, message: &Outgoing) -> bool {
    let is_waiting = message.conversation.is_none() && message.state == State::Queued;
    match event {
        Event::IdentityChanged(contact) => is_waiting && contact.name == message.to,
        Event::AwaitingAccount => is_waiting,
        _ => false,
    }
}

/// Shows events, of which `omitted` undelivered messages have been left out.
pub fn events(events: &[Event], omitted: usize) {
    let is_message = |event: &&Event| matches!(event, Event::Undelivered(_));
    let undelivered = events.iter().filter(is_message).count() + omitted;
    let is_listed = |event: &&Event| undelivered <= LISTED || !is_message(event);
    events.iter().filter(is_listed).filter_map(describe).for_each(notice);
    if undelivered > LISTED {
        notice(format_args!(
            "{undelivered} messages have failed or are unconfirmed; `kwaay status` lists them {DISMISS}"
        ));
    }
}

pub fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::IdentityChanged(Contact { name, held, waiting, was_verified, .. }) => format!(
            "the identity of {name}{} has changed, so nothing is sent there ({} held, and {} would \
             go to the new one); compare `kwaay verify {name}` with them, then add --accept",
            if *was_verified { ", which you had verified," } else { "" },
            plural(*held as usize, "message"),
            plural(*waiting as usize, "waiting message"),
        ),
        Event::Undelivered(message) => {
            let mut line = text::outgoing(message, State::is_undelivered);
            if message.members.iter().any(|to| to.reason == Some(Cause::SenderUnlinked)) {
                line += &format!("; if you wrote it, `kwaay unlink {} --resend`", message.author);
            }
            format!("{line} {DISMISS}")
        }
        Event::Restored => format!(
            "this device was copied, or restored from an old copy, and has started afresh; what \
             came after that copy is forgotten {DISMISS}"
        ),
        Event::InboxFull => "fetching is paused until you run `kwaay receive`".into(),
        Event::RefillFailed(cause) => format!("could not publish new prekeys: {cause}"),
        Event::NewerFormat(name) => format!(
            "{name} wrote in a newer format than this version knows; upgrade kwaay, and it will \
             arrive {DISMISS}"
        ),
        Event::Malformed(name) => {
            format!("{name} sent a malformed message, which was dropped {DISMISS}")
        }
        Event::DeviceLinked(device) => format!(
            "this account has a new device, {}; if it is not yours, run `kwaay unlink {}` {DISMISS}",
            text::device(device),
            device.number
        ),
        Event::DeviceUnlinked(device) => {
            format!("this account has unlinked device {} {DISMISS}", text::device(device))
        }
        Event::AwaitingAccount => "this device has not got the account's pins and blocks, so it \
                                   holds messages from and to contacts; run `kwaay receive` on \
                                   another device, or go on without them with `kwaay proceed`"
            .into(),
        _ => return None,
    })
}
