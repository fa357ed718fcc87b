//! `kwaay receive`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kwaay_client::{Client, Connection, Error, FileError, Message};

use crate::args::ReceiveArgs;
use crate::explain::explain;
use crate::notices::{self, Notices, Waiting, notice};
use crate::output::Output;
use crate::{files, is_temporary, json, text};

const CANNOT_PRINT: &str = "cannot print; the remaining messages stay unread";

/// What a slow reader has taken is erased this often, and otherwise a page at a time.
const ERASING: Duration = Duration::from_secs(1);

/// How long `--follow` pauses before it carries on with a download.
const RETRY: Duration = Duration::from_secs(4);

pub async fn receive(
    client: &Client,
    args: ReceiveArgs,
    notices: &mut Notices,
) -> Result<ExitCode> {
    let output = Output::open().context(CANNOT_PRINT)?;
    let mut reader = Reader { client, args, output, saved: (None, Vec::new()), is_short: false };
    if reader.args.follow {
        *notices = Notices::Everything;
        reader.follow().await?;
    } else {
        reader.once().await?;
    }
    Ok(if reader.is_short { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

struct Reader<'a> {
    client: &'a Client,
    args: ReceiveArgs,
    output: Output,
    /// The last message with files and where they went, so that a retry saves none twice.
    saved: (Option<Message>, Vec<Option<PathBuf>>),
    /// Whether a file could not be had.
    is_short: bool,
}

impl Reader<'_> {
    /// Does the pending work and prints every message. Those in the store are printed even if the
    /// server is away.
    async fn once(&mut self) -> Result<()> {
        loop {
            let synced = self.client.sync_messages().await.inspect(notices::report);
            self.print_unread().await?;
            if !synced?.more {
                let _waiting = Waiting::on("attachments to be uploaded");
                return Ok(self.client.resume_uploads().await?);
            }
        }
    }

    async fn follow(&mut self) -> Result<()> {
        let mut follower = self.client.follow().await?;
        loop {
            let update = follower.next().await?;
            match update.connection {
                Some(Connection::Lost(error)) => {
                    notice(format_args!(
                        "{} (trying again until it works)",
                        explain(&error.into())
                    ));
                }
                Some(Connection::Back) => notice("connected again"),
                None => {}
            }
            notices::report(&update.report);
            notices::events(&update.events, 0);
            let ReceiveArgs { json, ticks, signals, .. } = self.args;
            for tick in update.ticks.iter().filter(|_| ticks) {
                let line = if json { json::line(&json::tick(tick)) } else { text::tick(tick) };
                self.output.line(line).context(CANNOT_PRINT)?;
            }
            for signal in update.signals.iter().filter(|_| signals) {
                let line = match json {
                    true => json::line(&json::signal(signal)),
                    false => format!("signal {}", text::message(self.client.name(), signal, &[])),
                };
                self.output.line(line).context(CANNOT_PRINT)?;
            }
            // They are taken anew under the lock, so that each goes to one process.
            if !update.messages.is_empty()
                && let Err(error) = self.print_unread().await
            {
                if !is_temporary(&error) {
                    return Err(error);
                }
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    /// A message is erased only once its files are saved and the reader has taken its line.
    async fn print_unread(&mut self) -> Result<()> {
        loop {
            let unread = self.client.unread().await?;
            if unread.is_empty() {
                return Ok(());
            }
            let (start, mut taken, mut outcome) = (Instant::now(), 0, Ok(()));
            for message in unread.iter() {
                outcome = self.print(message).await;
                taken += usize::from(outcome.is_ok());
                if outcome.is_err() || start.elapsed() > ERASING {
                    break;
                }
            }
            self.output.sync().context(CANNOT_PRINT)?;
            unread.mark_first_read(taken).await?;
            outcome?;
        }
    }

    async fn print(&mut self, message: &Message) -> Result<()> {
        let paths = self.save(message).await.context("a message stays unread")?;
        let line = match self.args.json {
            true => json::line(&json::message(message, &paths)),
            false => text::message(self.client.name(), message, &paths),
        };
        self.output.line(line).context(CANNOT_PRINT)
    }

    /// Gives the path of each file. One that the server will not give has none, and is shown by its
    /// handle, so that it holds up no other message.
    async fn save(&mut self, message: &Message) -> Result<Vec<Option<PathBuf>>> {
        let Some(folder) = self.args.save_to.as_ref().filter(|_| !message.attachments.is_empty())
        else {
            return Ok(Vec::new());
        };
        if self.saved.0.as_ref() != Some(message) {
            self.saved = (Some(message.clone()), Vec::new());
        }
        for file in &message.attachments[self.saved.1.len()..] {
            let path = match files::save(self.client, file, folder).await {
                Err(error) if error.downcast_ref().is_some_and(is_withheld) => {
                    notice(explain(&error));
                    self.is_short = true;
                    None
                }
                outcome => Some(outcome?),
            };
            self.saved.1.push(path);
        }
        Ok(self.saved.1.clone())
    }
}

fn is_withheld(error: &Error) -> bool {
    matches!(error, Error::File(FileError::Expired | FileError::Damaged) | Error::Refused(_))
}
