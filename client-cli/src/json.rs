//! What `--json` prints. Programs read it, so a field is never renamed or removed.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use kwaay_client::{Client, Contact, Device, Kernel, Message, Name, Outgoing, Pools, Status, Tick};
use serde_json::{Value, json};

use crate::text::steers;

/// JSON lets some characters stand raw that a terminal obeys. They can occur only in strings.
pub fn line(object: &Value) -> String {
    let mut line = String::new();
    for c in object.to_string().chars() {
        if steers(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    line
}

/// `paths` has the place of each attachment that is saved.
pub fn message(message: &Message, paths: &[Option<PathBuf>]) -> Value {
    let attachments = message.attachments.iter().enumerate().map(|(index, file)| {
        json!({
            "name": file.name,
            "media_type": file.media_type,
            "length": file.length,
            "handle": file.handle(),
            "path": paths.get(index).and_then(Option::as_ref).map(|path| path.to_string_lossy()),
        })
    });
    let mut object = json!({
        "id": message.id.as_str(),
        "from": message.from.as_str(),
        "to": message.to.as_str(),
        "sent_at": message.sent_at.unix(),
        "conversation": message.conversation,
        "members": Value::from_iter(message.members.iter().map(Name::as_str)),
        "content_type": message.content_type,
        "attachments": Value::from_iter(attachments),
    });
    match message.text() {
        Some(text) => object["text"] = text.into(),
        None => object["data_base64"] = BASE64_STANDARD.encode(&message.body).into(),
    }
    object
}

pub fn signal(signal: &Message) -> Value {
    json!({ "signal": message(signal, &[]) })
}

pub fn tick(tick: &Tick) -> Value {
    json!({ "tick": {
        "id": tick.id.as_str(),
        "author": tick.author,
        "conversation": tick.conversation,
        "to": tick.to.as_str(),
        "state": tick.state.as_str(),
        "reason": tick.reason.map(|reason| reason.to_string()),
    }})
}

pub fn status(
    client: &Client,
    status: &Status,
    pools: Option<Pools>,
    contacts: &[Contact],
    is_awaiting: bool,
) -> Value {
    json!({
        "name": client.name().as_str(),
        "device": client.address().device,
        "server": status.server,
        "via": client.via(),
        "suite": client.suite().name(),
        "experimental": client.suite().is_experimental(),
        "kernel": Kernel::best().name(),
        "account_code": status.account_code.map(|code| code.to_string()),
        "awaiting_account": is_awaiting,
        "prekeys": pools.map(|pools| json!({
            "one_time": pools.one_time,
            "one_time_target": pools.one_time_target,
            "shared": pools.shared,
            "sender": pools.sender,
        })),
        "refill_failure": status.refill_failure.map(|cause| cause.to_string()),
        "unread": status.unread,
        "devices": Value::from_iter(status.devices.iter().map(device)),
        "contacts": Value::from_iter(contacts.iter().map(contact)),
        "undelivered": Value::from_iter(status.undelivered.iter().map(outgoing)),
    })
}

fn device(device: &Device) -> Value {
    json!({
        "number": device.number,
        "code": device.code.to_string(),
        "label": device.label,
        "linked_at": device.linked_at.map(|time| time.unix()),
        "linked_by": device.linked_by,
    })
}

fn contact(contact: &Contact) -> Value {
    json!({
        "name": contact.name.as_str(),
        "safety_number": contact.safety_number.map(|number| number.to_string()),
        "devices": contact.devices,
        "changed": contact.changed,
        "held": contact.held,
        "waiting": contact.waiting,
        "blocked": contact.blocked,
        "verified": contact.verified,
        "was_verified": contact.was_verified,
        "written": contact.written,
    })
}

fn outgoing(message: &Outgoing) -> Value {
    let members = message.members.iter().map(|member| {
        json!({
            "name": member.name.as_str(),
            "state": member.state.as_str(),
            "reason": member.reason.map(|reason| reason.to_string()),
        })
    });
    json!({
        "id": message.id.as_str(),
        "to": message.to.as_str(),
        "sent_at": message.sent_at.unix(),
        "state": message.state.as_str(),
        "cause": message.cause,
        "reason": message.reason.map(|reason| reason.to_string()),
        "author": message.author,
        "conversation": message.conversation,
        "members": Value::from_iter(members),
    })
}
