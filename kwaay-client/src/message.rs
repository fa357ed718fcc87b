use std::fmt;

use kwaay_core::{AccountCode, Address, Name, Time};
use kwaay_proto::Payload;
use prost::Message as _;

use crate::error::Result;
use crate::format::text_of;
use crate::store::{Item, Tx};
use crate::{Attachment, MessageId, StoreError};

/// A message for the app.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The sender's id for it. It is the same each time that the message is handed out.
    pub id: MessageId,
    /// The account that the keys prove it is from.
    pub from: Name,
    /// Which of that account's devices wrote it.
    pub device: u32,
    /// This account, or for a copy of what one of its other devices sent, the recipient.
    pub to: Name,
    /// When it was written, by the sender's clock.
    pub sent_at: Time,
    /// Its content, byte for byte.
    pub body: Vec<u8>,
    /// The sender's word for what the body is, such as `text/markdown`.
    pub content_type: Option<String>,
    /// For a message to many, the sender's id for the conversation. Any account can name any
    /// conversation, so the app must decide whether [`Message::from`] is a member.
    pub conversation: Option<String>,
    /// For a message to many, the accounts that the sender says it went to, without the sender.
    pub members: Vec<Name>,
    /// Its files, for [`Client::download`](crate::Client::download).
    pub attachments: Vec<Attachment>,
    /// For a copy of what another device sent to one account, that account's half of the safety
    /// number, as that device knew it. If the message had to wait for a changed identity to be
    /// accepted, [`Member::code`](crate::Member::code) has the later one.
    pub to_code: Option<AccountCode>,
}

impl Message {
    /// Reads a stored message, which was checked when it came.
    pub(crate) fn new(tx: &Tx<'_>, Item { sender, payload, .. }: Item) -> Result<Self> {
        let payload = Payload::decode(payload).map_err(StoreError::damaged)?;
        let text = text_of(&payload).ok_or(StoreError::damaged("a message has no text"))?;
        // Only this account's own devices send copies of what they wrote to others.
        let is_copy = sender.account == *tx.me() && text.members.is_empty();
        let to: Name = if is_copy { text.to.parse()? } else { tx.me().clone() };
        let code = |first| AccountCode::of_fingerprint(to.as_str(), tx.party.suite(), first);
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Ok(Self {
            id: text.id.parse()?,
            sent_at: Time::from_unix(text.sent_at),
            body: text.body.to_vec(),
            content_type: given(&text.content_type),
            conversation: given(&text.conversation),
            members: text.members.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
            attachments: text.attachments.iter().map(Attachment::new).collect::<Result<_>>()?,
            to_code: payload.to_identity.as_array().filter(|_| is_copy).map(code),
            from: sender.account,
            device: sender.device,
            to,
        })
    }

    /// What [`Client::mark_read`](crate::Client::mark_read) knows it by.
    pub fn key(&self) -> (Address, MessageId) {
        (self.from.device(self.device), self.id.clone())
    }

    /// The body, if it is UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.body).ok()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} from {}, {} bytes)", self.id, self.from, self.body.len())
    }
}
