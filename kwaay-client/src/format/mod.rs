//! What travels inside the encryption. Nothing here knows of a store or a server.

mod entry;
mod file;
mod payload;

pub(crate) use self::entry::{Entry, Judgement};
pub(crate) use self::file::{FileCipher, file_digest};
pub(crate) use self::payload::{
    Body, MAX_ATTACHMENTS, is_content_type, is_valid, open_shared, pad, text_of,
};
