//! The `kwaay` command: a thin layer over `kwaay-client`.

mod args;
mod contacts;
mod device;
mod explain;
mod input;
mod notices;
mod receive;
mod status;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};
use kwaay_client::{Client, Error, Kernel, Name, State};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Cli, Command};
use crate::explain::explain;
use crate::notices::{Notices, notice};

/// `EX_TEMPFAIL` of `sysexits.h`.
const TRY_LATER: u8 = 75;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // With this signal caught, a write past the file-size limit is an error like any other.
    let _caught = signal(SignalKind::from_raw(libc::SIGXFSZ));
    run(Cli::parse(), &mut io::stdout()).await.unwrap_or_else(|error| {
        notice(explain(&error));
        let temporary = error.downcast_ref().is_some_and(Error::is_temporary);
        if temporary { TRY_LATER.into() } else { ExitCode::FAILURE }
    })
}

async fn run(Cli { device, command }: Cli, out: &mut impl Write) -> Result<ExitCode> {
    let client = match &command {
        Command::Init { name, new, invite } => {
            device.create(new)?.invite(invite.as_deref().unwrap_or_default()).register(name).await?
        }
        Command::Link { name: Some(name), new, .. } => device.create(new)?.join(name).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "kwaay", &mut script);
            out.write_all(&script)?;
            return Ok(ExitCode::SUCCESS);
        }
        _ => device.open().await?,
    };
    let mut notices = Notices::default();
    let outcome = act(&client, command, &mut notices, out).await;
    // Whatever happened, what is undelivered or undecided is reported.
    if let Err(error) = notices.show(&client).await
        && outcome.is_ok()
    {
        notice(error);
    }
    outcome
}

async fn act(
    client: &Client,
    command: Command,
    notices: &mut Notices,
    out: &mut impl Write,
) -> Result<ExitCode> {
    match command {
        Command::Init { .. } => {
            let (name, suite, kernel) = (client.name(), client.suite(), Kernel::best().name());
            writeln!(out, "registered {name} (suite {suite}, {kernel} kernel)")?;
            status::print_handshake(client, out)?;
        }
        Command::Send { name, text, unquoted, file, id } => {
            ensure!(
                unquoted.is_empty(),
                "put a message of several words in quotes; nothing was sent"
            );
            return send(client, &name, input::message(text, file)?, id, notices, out).await;
        }
        Command::Receive { json, follow: false } => receive::once(client, json).await?,
        Command::Receive { json, follow: true } => receive::follow(client, json, notices).await?,
        Command::Status { json } => status::print(client, json, out).await?,
        Command::Verify { name, accept, number } => {
            contacts::verify(client, &name, accept, number.as_deref(), out).await?;
        }
        Command::Reset => {
            let unfinished = "fresh prekeys wait for the next `kwaay receive`";
            notices::report(&client.reset().await.map_err(|error| match error.is_temporary() {
                true => anyhow::Error::new(error).context(unfinished),
                false => error.into(),
            })?);
            writeln!(out, "dropped all prekeys and sessions, and published fresh prekeys")?;
        }
        Command::Dismiss { id: None } => client.dismiss_all().await?,
        Command::Dismiss { id: Some(id) } => {
            ensure!(
                client.dismiss(&id).await?,
                "no failed or unconfirmed message has the id {id}; `kwaay status` lists them"
            );
        }
        Command::Block { name } => contacts::block(client, &name, out).await?,
        Command::Unblock { name } => contacts::unblock(client, &name, out).await?,
        Command::Forget { name } => contacts::forget(client, &name, out).await?,
        Command::Link { approve: None, .. } => {
            writeln!(out, "{}", client.link_code())?;
            notice(
                "within an hour, run `kwaay link --approve` with this code on a device of the account",
            );
        }
        Command::Link { approve: Some(code), .. } => {
            writeln!(out, "linked device {}", client.link(&code).await?.number)?;
            notice(
                "run `kwaay receive` on it, and check that `kwaay status` shows the same code on both",
            );
        }
        Command::Unlink { device } => {
            client.unlink(device).await?;
            writeln!(out, "unlinked device {device}")?;
        }
        Command::DeleteAccount { name } => {
            ensure!(
                name.parse::<Name>()? == *client.name(),
                "this account is {}, not {name:?}",
                client.name()
            );
            client.delete_account().await?;
            writeln!(out, "deleted {}", client.name())?;
            notice(
                "its keys and unread messages stay in this device's folder until you remove that",
            );
        }
        // It needs no device, so `run` has dealt with it.
        Command::Completions { .. } => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn send(
    client: &Client,
    to: &str,
    body: Vec<u8>,
    id: Option<String>,
    notices: &mut Notices,
    out: &mut impl Write,
) -> Result<ExitCode> {
    let message = match id {
        Some(id) => client.send_with_id(to, &id, body).await?,
        None => client.send(to, body).await?,
    };
    // The exit status must tell what became of the message, even with nowhere to print.
    let _ = writeln!(out, "{} {}", message.state, message.id);
    Ok(match message.state {
        State::Sent | State::Delivered => ExitCode::SUCCESS,
        State::Queued => {
            notices.queued(client, &message).await;
            TRY_LATER.into()
        }
        State::Failed | State::Unconfirmed => ExitCode::FAILURE,
    })
}
