use std::path::Path;

use kwaay_client as client;

use crate::Bytes;
use crate::error::{Fault, KwaayError, Result};

/// A message with more than a recipient and a body.
#[derive(uniffi::Record)]
pub struct Draft {
    /// One account, or with a `conversation` up to 1,000.
    pub to: Vec<String>,
    /// Up to 1 MiB of any bytes.
    pub body: Bytes,
    /// For a message to many, the app's id for them: 1 to 64 visible ASCII characters.
    #[uniffi(default = None)]
    pub conversation: Option<String>,
    /// The caller's own id, which makes the call safe to repeat.
    #[uniffi(default = None)]
    pub id: Option<String>,
    /// The app's word for what the body is, such as `text/markdown` or `reaction`.
    #[uniffi(default = None)]
    pub content_type: Option<String>,
    /// Up to 32 files.
    #[uniffi(default = [])]
    pub attachments: Vec<Upload>,
}

/// A file of up to 1 GiB to attach. With neither `name` nor `media_type`, it has its own name and
/// the type that its ending suggests.
#[derive(uniffi::Record)]
pub struct Upload {
    /// Where it is.
    pub path: String,
    /// What the recipient is to call it.
    #[uniffi(default = None)]
    pub name: Option<String>,
    /// What it is, such as `image/png`.
    #[uniffi(default = None)]
    pub media_type: Option<String>,
}

impl TryFrom<Draft> for client::Draft {
    type Error = KwaayError;

    fn try_from(
        Draft { to, body, conversation, id, content_type, attachments }: Draft,
    ) -> Result<Self> {
        let mut draft = match (&to[..], conversation) {
            (_, Some(conversation)) => Self::to_many(to, conversation),
            ([one], None) => Self::to(one),
            (_, None) => {
                let why = "give one recipient, or a list and the id of their conversation";
                return Err(Fault::BadConversation.error(why));
            }
        };
        if let Some(id) = id {
            draft = draft.id(id);
        }
        let draft = draft.body(body.0).content_type(content_type.unwrap_or_default());
        Ok(attachments.into_iter().fold(draft, attach))
    }
}

fn attach(draft: client::Draft, Upload { path, name, media_type }: Upload) -> client::Draft {
    if name.is_none() && media_type.is_none() {
        return draft.attach(path);
    }
    let own = || Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into_owned();
    draft.attach_as(&path, name.unwrap_or_else(own), media_type.unwrap_or_default())
}
