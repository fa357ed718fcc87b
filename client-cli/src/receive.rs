//! `kwaay receive`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kwaay_client::{Client, Error, Event, Message};
use serde_json::json;

use crate::explain::explain;
use crate::notices::{Notices, notice, report};

/// The shortest and the longest pause before `--follow` tries the server again.
const RETRY: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(8));

/// Does the pending work and prints every message. Those in the store are printed even if the
/// server is away.
pub async fn once(client: &Client, json: bool) -> Result<()> {
    loop {
        let synced = client.sync().await.inspect(report);
        print_unread(client, json).await?;
        if !synced?.more || client.events().await?.contains(&Event::InboxFull) {
            return Ok(());
        }
    }
}

pub async fn follow(client: &Client, json: bool, notices: &mut Notices) -> Result<()> {
    let mut pause = None;
    loop {
        let round = async {
            once(client, json).await?;
            if pause.take().is_some() {
                notice("connected again");
            }
            notices.show(client).await?;
            anyhow::Ok(client.wait().await?)
        };
        let Err(error) = round.await else { continue };
        let asked = match error.downcast_ref() {
            Some(Error::Busy { seconds, .. }) => Duration::from_secs((*seconds).into()),
            Some(Error::Unreachable(_) | Error::NotLinked) => Duration::ZERO,
            _ => return Err(error),
        };
        if pause.is_none() {
            notice(format_args!("{} (trying again until it works)", explain(&error)));
        }
        let next = pause.map_or(RETRY.0, |last: Duration| RETRY.1.min(2 * last));
        tokio::time::sleep(asked.max(*pause.insert(next))).await;
    }
}

/// A message counts as read only once it has been flushed.
async fn print_unread(client: &Client, json: bool) -> Result<()> {
    loop {
        let unread = client.unread().await?;
        if unread.is_empty() {
            return Ok(());
        }
        let mut printed = 0;
        let outcome = unread.iter().try_for_each(|message| {
            let line = if json { as_json(message) } else { as_text(client, message) } + "\n";
            let mut stdout = io::stdout().lock();
            stdout.write_all(line.as_bytes()).and_then(|()| stdout.flush()).map(|()| printed += 1)
        });
        unread.mark_first_read(printed).await?;
        outcome.context("cannot print; the remaining messages stay unread")?;
    }
}

fn as_json(message: &Message) -> String {
    let mut object = json!({
        "id": message.id.as_str(),
        "from": message.from.as_str(),
        "to": message.to.as_str(),
        "sent_at": message.sent_at.unix(),
    });
    match message.text() {
        Some(text) => object["text"] = text.into(),
        None => object["data_base64"] = BASE64_STANDARD.encode(&message.body).into(),
    }
    object.to_string()
}

fn as_text(client: &Client, message: &Message) -> String {
    let time = humantime::format_rfc3339_seconds(message.sent_at.into());
    let to =
        if message.to == *client.name() { String::new() } else { format!(" to {}", message.to) };
    match message.text() {
        Some(text) => format!("{time} {}{to}: {}", message.from, escape(text)),
        // All of it, since it is erased once it is printed.
        None => {
            let (len, data) = (message.body.len(), BASE64_STANDARD.encode(&message.body));
            format!("{time} {}{to} ({len} bytes in base64): {data}", message.from)
        }
    }
}

/// Escapes what could steer a terminal, fake another line, or turn the text around.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
