//! Reading what may never end. It stops one byte past 1 MiB, which is enough to refuse it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kwaay_client::MAX_BODY;

use crate::notices::{Waiting, notice};

/// The message for `send`: the argument, or the file, or else standard input. Nobody is asked to
/// type one that `is_optional`.
pub fn message(
    text: Option<OsString>,
    path: Option<PathBuf>,
    is_optional: bool,
) -> Result<Vec<u8>> {
    match (text, path) {
        (Some(text), _) => return Ok(text.into_encoded_bytes()),
        (_, Some(path)) => return file(&path),
        _ if !io::stdin().is_terminal() => {}
        _ if is_optional => return Ok(Vec::new()),
        _ => notice("type the message, and end it with Ctrl-D"),
    }
    let _waiting =
        (!io::stdin().is_terminal()).then(|| Waiting::on("the message on standard input"));
    bounded(io::stdin()).context("cannot read standard input")
}

pub fn file(path: &Path) -> Result<Vec<u8>> {
    File::open(path).and_then(bounded).with_context(|| format!("cannot read {}", path.display()))
}

fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    source.take(MAX_BODY as u64 + 1).read_to_end(&mut content)?;
    Ok(content)
}
