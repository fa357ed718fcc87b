//! Saving attachments, and showing how far a transfer has got.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kwaay_client::{Attachment, Client, Progress};

use crate::text::{escape, quote};

/// `kwaay download`. A wrong handle stops it before anything is fetched.
pub async fn download(
    client: &Client,
    handles: &[String],
    folder: &Path,
    out: &mut impl Write,
) -> Result<()> {
    let files = handles.iter().map(|handle| handle.parse());
    for file in files.collect::<Result<Vec<Attachment>, _>>()? {
        let path = save(client, &file, folder).await?;
        writeln!(out, "{}", escape(&path.to_string_lossy()))?;
    }
    Ok(())
}

pub async fn save(client: &Client, file: &Attachment, folder: &Path) -> Result<PathBuf> {
    let name = quote(&file.name);
    let saved = client.download(file, folder, bar(name.clone())).await;
    saved.with_context(|| format!("{name} is not saved"))
}

/// Draws on standard error if that is a terminal, from the first call until it is dropped.
pub fn bar(title: String) -> impl Fn(Progress) + Send + Sync + 'static {
    let style = ProgressStyle::with_template("{msg:30!} {wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_message(title)
        .with_finish(ProgressFinish::AndClear);
    move |Progress { done, total, .. }| {
        bar.set_length(total);
        bar.set_position(done);
    }
}
