//! Words for people. What another person wrote gets into them only escaped.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::HumanBytes;
use kwaay_client::{Device, Member, Message, Name, Outgoing, State, Suite, Tick, Time};

/// The most members that one line names.
const NAMED: usize = 8;

/// One line, with the body last so that it can pass for nothing else. `paths` has the place of each
/// attachment that is saved.
pub fn message(own: &Name, message: &Message, paths: &[Option<PathBuf>]) -> String {
    let mut line = format!("{} {}", time(message.sent_at), message.from);
    if let Some(conversation) = &message.conversation {
        let members = some_of(message.members.iter().map(Name::to_string).collect(), ", ");
        line += &format!(" to {members} in {}", quote(conversation));
    } else if message.to != *own {
        line += &format!(" to {}", message.to);
    }
    if let Some(content_type) = &message.content_type {
        line += &format!(" as {}", quote(content_type));
    }
    for (index, file) in message.attachments.iter().enumerate() {
        let place = match paths.get(index) {
            Some(Some(path)) => format!("saved as {}", quote(&path.to_string_lossy())),
            _ => file.handle(),
        };
        line += &format!(" [{}, {}, {place}]", quote(&file.name), HumanBytes(file.length));
    }
    match message.text() {
        Some(text) => format!("{line}: {}", escape(text)),
        // All of it, since it is erased once it is printed.
        None => {
            let (len, data) = (message.body.len(), BASE64_STANDARD.encode(&message.body));
            format!("{line} ({len} bytes in base64): {data}")
        }
    }
}

pub fn tick(Tick { id, to, state, reason, .. }: &Tick) -> String {
    format!("message {id} {}", fate(to, *state, reason.map(|reason| reason.describe(to))))
}

/// What has become of a message, for the recipients whose state `matters`.
pub fn outgoing(message: &Outgoing, matters: impl Fn(State) -> bool) -> String {
    let members = message.members.iter().filter(|member| matters(member.state));
    let fates = members.map(|to| member(message, to));
    format!("message {} {}", message.id, some_of(fates.collect(), "; "))
}

/// Such as "to bob is queued: the mailbox of bob is full".
pub fn member(message: &Outgoing, Member { name, state, reason, .. }: &Member) -> String {
    // The message's own sentence may have the server's words.
    let cause = message.cause.clone().filter(|_| *name == message.to);
    fate(name, *state, cause.or(reason.map(|reason| reason.describe(name))))
}

fn fate(to: &Name, state: State, cause: Option<String>) -> String {
    let verb = if state == State::Failed { "" } else { "is " };
    let why = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    format!("to {to} {verb}{state}{why}")
}

pub fn device(device: &Device) -> String {
    let mut words = format!("{} ({})", device.number, device.code);
    words.extend(device.label.as_ref().map(|label| format!(" {}", quote(label))));
    words.extend(device.linked_at.map(|at| format!(" since {}", time(at))));
    words.extend(device.linked_by.map(|by| format!(", linked by device {by}")));
    words
}

pub fn suite(suite: Suite) -> String {
    format!("{suite}{}", if suite.is_experimental() { " (experimental)" } else { "" })
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether a character could steer a terminal, fake another line, or turn the text around.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

/// Escaped, and in quotes that it cannot close.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", escape(&text.replace('\\', r"\\").replace('"', "\\\"")))
}

fn time(time: Time) -> String {
    humantime::format_rfc3339_seconds(time.into()).to_string()
}

fn some_of(mut items: Vec<String>, separator: &str) -> String {
    if items.len() > NAMED {
        let more = items.split_off(NAMED - 1).len();
        items.push(format!("and {more} more"));
    }
    items.join(separator)
}
