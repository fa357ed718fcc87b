//! `kwaay status`.

use std::io::Write;

use anyhow::Result;
use kwaay_client::{Client, Contact, Error, Event, Kernel, Pools, State};

use crate::explain::explain;
use crate::notices::notice;
use crate::{json, text};

pub async fn print(client: &Client, as_json: bool, out: &mut impl Write) -> Result<()> {
    let warn = |error: Error| notice(explain(&error.into()));
    // All else is in the store, and worth seeing while the server is away.
    let pools = client.pools().await.map_err(warn).ok();
    if pools.is_some() {
        // Another device of the account may have linked or unlinked one.
        client.verify(client.name().as_str()).await.map_err(warn).ok();
    }
    let (status, contacts) = (client.status().await?, client.contacts().await?);
    if as_json {
        let is_awaiting = client.events_up_to(0).await?.events.contains(&Event::AwaitingAccount);
        let object = json::status(client, &status, pools, &contacts, is_awaiting);
        return Ok(writeln!(out, "{}", json::line(&object))?);
    }
    writeln!(out, "name:     {} (device {})", client.name(), client.address().device)?;
    writeln!(out, "server:   {}", status.server.unwrap_or_default())?;
    print_handshake(client, out)?;
    writeln!(
        out,
        "suite:    {}, on the {} kernel",
        text::suite(client.suite()),
        Kernel::best().name()
    )?;
    if let Some(code) = status.account_code {
        writeln!(out, "code:     {code}")?;
    }
    if let Some(Pools { one_time, one_time_target, shared, sender, .. }) = pools {
        writeln!(
            out,
            "prekeys:  {one_time} of {one_time_target} one-time, {shared} shared, {sender} sender"
        )?;
    }
    writeln!(out, "unread:   {}", status.unread)?;
    for device in &status.devices {
        writeln!(out, "device:   {}", text::device(device))?;
    }
    for contact in &contacts {
        let note = match contact {
            Contact { blocked: true, .. } => " (blocked)",
            Contact { changed: true, .. } => " (identity changed)",
            Contact { verified: true, .. } => " (verified)",
            Contact { written: false, .. } => " (never written to)",
            _ => "",
        };
        writeln!(out, "contact:  {}{note}", contact.name)?;
    }
    for message in &status.undelivered {
        writeln!(out, "outbox:   {}", text::outgoing(message, |state| state != State::Delivered))?;
    }
    Ok(())
}

/// Nothing, unless this command has reached its server by KEMTLS.
pub fn print_handshake(client: &Client, out: &mut impl Write) -> Result<()> {
    Ok(client.via().map_or(Ok(()), |via| writeln!(out, "via:      {via}"))?)
}
