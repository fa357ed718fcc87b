use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kwaay_primitives::Digest;
use kwaay_proto::{self as proto, MAX_FILE};
use prost::Message;

use crate::error::{Error, InputError, Result};
use crate::store::FileId;

const HANDLE_PREFIX: &str = "kwaay-file:";

/// A file that a message has brought. The server keeps it for as long as it keeps mail.
///
/// To download it later, store its [`handle`](Attachment::handle) and parse that.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attachment {
    /// Its name. That is another person's text: escape it before showing it, and make no path of it.
    pub name: String,
    /// What the sender says it is, such as `image/png`.
    pub media_type: Option<String>,
    /// Its size in bytes.
    pub length: u64,
    pub(crate) file: FileId,
    pub(crate) key: [u8; 32],
    pub(crate) digest: Digest,
}

impl Attachment {
    pub(crate) fn new(framed: &proto::Attachment) -> Result<Self> {
        let read = || {
            Some(Self {
                name: framed.name.clone(),
                media_type: Some(framed.media_type.clone()).filter(|text| !text.is_empty()),
                length: Some(framed.length).filter(|&length| length <= MAX_FILE)?,
                file: *framed.file.as_array()?,
                key: *framed.key.as_array()?,
                digest: *framed.digest.as_array()?,
            })
        };
        Ok(read().ok_or(InputError::Handle)?)
    }

    pub(crate) fn to_proto(&self) -> proto::Attachment {
        proto::Attachment {
            file: self.file.to_vec().into(),
            key: self.key.to_vec().into(),
            digest: self.digest.to_vec().into(),
            length: self.length,
            name: self.name.clone(),
            media_type: self.media_type.clone().unwrap_or_default(),
        }
    }

    /// All of it as one word of text. That holds the file's key, so keep it like the message.
    pub fn handle(&self) -> String {
        HANDLE_PREFIX.to_owned() + &BASE64_URL_SAFE_NO_PAD.encode(self.to_proto().encode_to_vec())
    }
}

impl FromStr for Attachment {
    type Err = Error;

    fn from_str(handle: &str) -> Result<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(handle.trim().trim_start_matches(HANDLE_PREFIX));
        let framed = bytes.ok().and_then(|bytes| proto::Attachment::decode(&bytes[..]).ok());
        Self::new(&framed.ok_or(InputError::Handle)?)
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Attachment({} bytes)", self.length)
    }
}

/// How far an upload or a download has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes that have been moved, in earlier tries too.
    pub done: u64,
    /// The bytes of all its files.
    pub total: u64,
}

pub(crate) type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;
