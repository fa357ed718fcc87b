//! The `kwaay` command: a thin layer over `kwaay-client`.

mod args;
mod device;
mod notices;
mod receive;
mod status;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{CommandFactory, Parser};
use kwaay_client::{Client, Error, Kernel, MAX_BODY, Name, State};

use crate::args::{Cli, Command};
use crate::notices::{Notices, notice, plural};

/// `EX_TEMPFAIL` of `sysexits.h`.
const TRY_LATER: u8 = 75;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Cli::parse(), &mut io::stdout()).await.unwrap_or_else(|error| {
        match error.downcast_ref::<Error>() {
            // The library's errors hold their cause already.
            Some(known) => {
                notice(known);
                if known.is_temporary() { TRY_LATER.into() } else { ExitCode::FAILURE }
            }
            None => {
                notice(format_args!("{error:#}"));
                ExitCode::FAILURE
            }
        }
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
        }
        Command::Send { name, text, file, id } => {
            return send(client, &name, body(text, file)?, id, out).await;
        }
        Command::Receive { json, follow: false } => receive::once(client, json).await?,
        Command::Receive { json, follow: true } => receive::follow(client, json, notices).await?,
        Command::Status { json } => status::print(client, json, out).await?,
        Command::Verify { name, accept } => verify(client, &name, accept, out).await?,
        Command::Reset => {
            notices::report(&client.reset().await?);
            writeln!(out, "dropped all prekeys and sessions, and published fresh prekeys")?;
        }
        Command::Dismiss { id: None } => client.dismiss_all().await?,
        Command::Dismiss { id: Some(id) } => {
            ensure!(client.dismiss(&id).await?, "no failed or unconfirmed message has the id {id}");
        }
        Command::Block { name } => client.block(&name).await?,
        Command::Unblock { name } => client.unblock(&name).await?,
        Command::Forget { name } => client.forget(&name).await?,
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
        }
        // It needs no device, so `run` has dealt with it.
        Command::Completions { .. } => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads one byte past the limit at most, which is enough for the library to refuse it.
fn body(text: Option<OsString>, file: Option<PathBuf>) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(MAX_BODY as u64 + 1).read_to_end(&mut body);
    match (text, file) {
        (Some(text), _) => return Ok(text.into_encoded_bytes()),
        (_, Some(path)) => File::open(&path)
            .and_then(|mut file| read(&mut file))
            .with_context(|| device::cannot_read(&path))?,
        (None, None) => {
            if io::stdin().is_terminal() {
                notice("type the message, and end it with Ctrl-D");
            }
            read(&mut io::stdin()).context("cannot read standard input")?
        }
    };
    Ok(body)
}

async fn send(
    client: &Client,
    to: &str,
    body: Vec<u8>,
    id: Option<String>,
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
            notice(format_args!("{}; `kwaay receive` will send it", notices::outgoing(&message)));
            TRY_LATER.into()
        }
        State::Failed | State::Unconfirmed => ExitCode::FAILURE,
    })
}

async fn verify(client: &Client, name: &str, accept: bool, out: &mut impl Write) -> Result<()> {
    let contact = client.verify(name).await?;
    let Some(number) = contact.safety_number else {
        bail!("this device does not know its own account yet; run `kwaay receive` first");
    };
    writeln!(out, "{number}")?;
    if accept {
        client.accept(name, &number.to_string()).await?;
        let held = plural(contact.held as usize, "held message");
        notice(format_args!(
            "accepted this identity of {} ({held}); run `kwaay receive`",
            contact.name
        ));
    }
    Ok(())
}
