use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use kwaay_core::Name;
use kwaay_proto::{MAX_BODY, MAX_MEMBERS, Text};

use crate::attachment::OnProgress;
use crate::error::{Error, InputError, Result};
use crate::format::{MAX_ATTACHMENTS, is_content_type};
use crate::{MessageId, Progress};

/// A message with more than a recipient and a body, for [`Client::send_draft`](crate::Client::send_draft).
///
/// ```
/// # use kwaay_client::Draft;
/// let draft = Draft::to_many(["bob", "carol"], "team").body("Look.").attach("plan.pdf");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Draft {
    to: Vec<String>,
    conversation: Option<String>,
    id: Option<String>,
    body: Vec<u8>,
    content_type: String,
    files: Vec<Source>,
    progress: Option<OnProgress>,
}

/// A file to attach.
#[derive(Clone)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub name: String,
    pub media_type: String,
}

/// A draft that has passed every check that needs no store.
pub(crate) struct Checked {
    /// By name, each once.
    pub to: Vec<Name>,
    pub id: Option<MessageId>,
    /// Without an id, a time or attachments.
    pub text: Text,
    pub files: Vec<Source>,
    pub progress: Option<OnProgress>,
}

impl Draft {
    /// A message to one account.
    pub fn to(name: impl Into<String>) -> Self {
        Self { to: vec![name.into()], ..Self::default() }
    }

    /// A message to up to 1,000 accounts, under the app's id for their conversation: 1 to 64
    /// visible ASCII characters. Repeated and empty names, and this account's own, are passed over.
    pub fn to_many(
        names: impl IntoIterator<Item = impl AsRef<str>>,
        conversation: impl Into<String>,
    ) -> Self {
        let to = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        Self { to, conversation: Some(conversation.into()), ..Self::default() }
    }

    /// Up to 1 MiB of any bytes.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// The caller's own id, as for [`Client::send_with_id`](crate::Client::send_with_id).
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// The app's word for what the body is, such as `text/markdown` or `reaction`.
    pub fn content_type(self, content_type: impl AsRef<str>) -> Self {
        Self { content_type: content_type.as_ref().trim().into(), ..self }
    }

    /// Adds a file of up to 1 GiB under its own name, with the media type that its ending suggests.
    pub fn attach(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let media_type = mime_guess::from_path(&path).first_raw().unwrap_or_default();
        self.attach_as(path, name, media_type)
    }

    /// Adds a file under this name and media type.
    pub fn attach_as(
        mut self,
        path: impl Into<PathBuf>,
        name: impl Into<String>,
        media_type: impl AsRef<str>,
    ) -> Self {
        let media_type = media_type.as_ref().trim().into();
        self.files.push(Source { path: path.into(), name: name.into(), media_type });
        self
    }

    /// Is told how far the upload of the attachments has got. It must not block.
    pub fn on_progress(self, tell: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    pub(crate) fn check(self, own: &Name) -> Result<Checked> {
        let Self { to, conversation, id, body, content_type, files, progress } = self;
        let is_given = |name: &&String| conversation.is_none() || !name.trim().is_empty();
        let mut to = to
            .iter()
            .filter(is_given)
            .map(|name| name.parse())
            .collect::<Result<BTreeSet<Name>, _>>()?;
        let id = id.map(|id| id.parse()).transpose()?;
        if body.len() > MAX_BODY {
            return Err(Error::TooLarge);
        }
        let mut text = Text { body: body.into(), content_type, ..Text::default() };
        match conversation {
            None => text.to = to.iter().map(Name::as_str).collect(),
            Some(conversation) => {
                let conversation =
                    conversation.parse::<MessageId>().or(Err(InputError::Conversation))?;
                to.remove(own);
                (text.conversation, text.members) =
                    (conversation.to_string(), to.iter().map(Name::to_string).collect());
            }
        }
        let types = || files.iter().map(|file| &file.media_type).chain([&text.content_type]);
        let faults = [
            (to.is_empty(), InputError::NoRecipients),
            (to.len() > MAX_MEMBERS, InputError::TooManyRecipients),
            (files.len() > MAX_ATTACHMENTS, InputError::TooManyFiles),
            (files.iter().any(|file| file.name.len() > 255), InputError::FileName),
            (!types().all(|text| is_content_type(text)), InputError::ContentType),
        ];
        match faults.into_iter().find(|(is_wrong, _)| *is_wrong) {
            Some((_, fault)) => Err(fault.into()),
            None => Ok(Checked { to: to.into_iter().collect(), id, text, files, progress }),
        }
    }
}
