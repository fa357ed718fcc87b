//! `kwaay status`.

use std::io::Write;

use anyhow::Result;
use kwaay_client::{Client, Contact, Error, Kernel, Pools, Status};
use serde_json::{Value, json};

use crate::explain::explain;
use crate::notices::{notice, outgoing};

pub async fn print(client: &Client, json: bool, out: &mut impl Write) -> Result<()> {
    let warn = |error: Error| notice(explain(&error.into()));
    // All else is in the store, and worth seeing while the server is away.
    let pools = client.pools().await.map_err(warn).ok();
    if pools.is_some() {
        // Another device of the account may have linked or unlinked one.
        client.verify(client.name().as_str()).await.map_err(warn).ok();
    }
    let (status, contacts) = (client.status().await?, client.contacts().await?);
    if json {
        return Ok(writeln!(out, "{}", as_json(client, &status, pools, &contacts))?);
    }
    writeln!(out, "name:     {} (device {})", client.name(), client.address().device)?;
    writeln!(out, "server:   {}", status.server.unwrap_or_default())?;
    print_handshake(client, out)?;
    writeln!(out, "suite:    {}, on the {} kernel", client.suite(), Kernel::best().name())?;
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
        writeln!(out, "device:   {} ({})", device.number, device.code)?;
    }
    for Contact { name, changed, blocked, .. } in &contacts {
        let note = if *blocked {
            " (blocked)"
        } else if *changed {
            " (identity changed)"
        } else {
            ""
        };
        writeln!(out, "contact:  {name}{note}")?;
    }
    for message in &status.undelivered {
        writeln!(out, "outbox:   {}", outgoing(message))?;
    }
    Ok(())
}

/// Nothing, unless this command has reached its server by KEMTLS.
pub fn print_handshake(client: &Client, out: &mut impl Write) -> Result<()> {
    Ok(client.via().map_or(Ok(()), |via| writeln!(out, "via:      {via}"))?)
}

fn as_json(client: &Client, status: &Status, pools: Option<Pools>, contacts: &[Contact]) -> Value {
    let devices =
        status.devices.iter().map(|d| json!({ "number": d.number, "code": d.code.to_string() }));
    let contacts = contacts.iter().map(|contact| {
        json!({
            "name": contact.name.as_str(),
            "safety_number": contact.safety_number.map(|number| number.to_string()),
            "devices": contact.devices,
            "changed": contact.changed,
            "held": contact.held,
            "blocked": contact.blocked,
        })
    });
    let undelivered = status.undelivered.iter().map(|message| {
        json!({
            "id": message.id.as_str(),
            "to": message.to.as_str(),
            "sent_at": message.sent_at.unix(),
            "state": message.state.as_str(),
            "cause": message.cause,
        })
    });
    json!({
        "name": client.name().as_str(),
        "device": client.address().device,
        "server": status.server,
        "via": client.via(),
        "suite": client.suite().name(),
        "kernel": Kernel::best().name(),
        "account_code": status.account_code.map(|code| code.to_string()),
        "prekeys": pools.map(|pools| json!({
            "one_time": pools.one_time,
            "one_time_target": pools.one_time_target,
            "shared": pools.shared,
            "sender": pools.sender,
        })),
        "unread": status.unread,
        "devices": Value::from_iter(devices),
        "contacts": Value::from_iter(contacts),
        "undelivered": Value::from_iter(undelivered),
    })
}
