use std::fmt;
use std::time::SystemTime;

use kwaay_client as client;

use super::each;
use crate::Bytes;

/// A message for the app.
#[derive(PartialEq, Eq, Hash, uniffi::Record)]
#[uniffi::export(Display, Eq, Hash)]
pub struct Message {
    /// The sender's id for it. It is the same each time that the message is handed out.
    pub id: String,
    /// The account that the keys prove it is from.
    pub sender: String,
    /// Which of that account's devices wrote it.
    pub device: u32,
    /// This account, or for a copy of what one of its other devices sent, the recipient.
    pub recipient: String,
    /// When it was written, by the sender's clock.
    pub sent_at: SystemTime,
    /// Its content, byte for byte.
    pub body: Bytes,
    /// The body, if it is UTF-8.
    pub text: Option<String>,
    /// The sender's word for what the body is, such as `text/markdown`.
    pub content_type: Option<String>,
    /// For a message to many, the sender's id for the conversation. Any account can name any
    /// conversation, so the app must decide whether the sender is a member.
    pub conversation: Option<String>,
    /// For a message to many, the accounts that the sender says it went to, without the sender.
    pub members: Vec<String>,
    /// Its files, to download.
    pub attachments: Vec<Attachment>,
    /// For a copy of what another device sent to one account, that account's half of the safety
    /// number, as that device knew it.
    pub recipient_code: Option<String>,
}

impl From<client::Message> for Message {
    fn from(message: client::Message) -> Self {
        Self {
            id: message.id.to_string(),
            sender: message.from.to_string(),
            device: message.device,
            recipient: message.to.to_string(),
            sent_at: message.sent_at.into(),
            text: message.text().map(Into::into),
            body: Bytes(message.body),
            content_type: message.content_type,
            conversation: message.conversation,
            members: message.members.iter().map(ToString::to_string).collect(),
            attachments: each(message.attachments),
            recipient_code: message.to_code.map(|code| code.to_string()),
        }
    }
}

/// Keeps the content out of logs.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} from {}, {} bytes)", self.id, self.sender, self.body.0.len())
    }
}

/// The fields of a message that tell it from all others.
#[derive(uniffi::Record)]
pub struct MessageKey {
    /// Its sender.
    pub sender: String,
    /// Its sender's device.
    pub device: u32,
    /// Its id.
    pub id: String,
}

/// A file that a message has brought. The server keeps it for as long as it keeps mail.
#[derive(PartialEq, Eq, Hash, uniffi::Record)]
#[uniffi::export(Display)]
pub struct Attachment {
    /// Its name. That is another person's text: escape it before showing it, and make no path of it.
    pub name: String,
    /// What the sender says it is, such as `image/png`.
    pub media_type: Option<String>,
    /// Its size in bytes.
    pub length: u64,
    /// All that a download needs. It holds the file's key, so keep it like the message.
    pub handle: String,
}

impl From<client::Attachment> for Attachment {
    fn from(file: client::Attachment) -> Self {
        let handle = file.handle();
        Self { name: file.name, media_type: file.media_type, length: file.length, handle }
    }
}

/// Keeps the key out of logs.
impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Attachment({} bytes)", self.length)
    }
}
