//! The `kwaay` command: a thin layer over `kwaay-client`.

mod account;
mod args;
mod contacts;
mod device;
mod explain;
mod files;
mod input;
mod json;
mod notices;
mod output;
mod receive;
mod send;
mod status;
mod system;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};
use kwaay_client::{Client, Error, Kernel, StoreKey};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Cli, Command};
use crate::explain::explain;
use crate::notices::{Notices, notice};

/// `EX_TEMPFAIL` of `sysexits.h`.
const TRY_LATER: u8 = 75;

// The library's tasks run on the worker, so this thread may block on its input and output.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    // With this signal caught, a write past the file-size limit is an error like any other.
    let _caught = signal(SignalKind::from_raw(libc::SIGXFSZ));
    run(Cli::parse(), &mut io::stdout()).await.unwrap_or_else(|error| {
        notice(explain(&error));
        if is_temporary(&error) { TRY_LATER.into() } else { ExitCode::FAILURE }
    })
}

fn is_temporary(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Error::is_temporary)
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
            let (name, suite) = (client.name(), text::suite(client.suite()));
            writeln!(out, "registered {name} (suite {suite}, {} kernel)", Kernel::best().name())?;
            status::print_handshake(client, out)?;
        }
        Command::Send(args) => return send::send(client, args, notices, out).await,
        Command::Cancel { id } => send::cancel(client, &id, out).await?,
        Command::Receive(args) => return receive::receive(client, args, notices).await,
        Command::Download { handles, save_to } => {
            files::download(client, &handles, &save_to, out).await?;
        }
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
        Command::Link { approve: None, .. } => account::show_code(client, out)?,
        Command::Link { approve: Some(code), .. } => account::approve(client, &code, out).await?,
        Command::Unlink { device, resend } => account::unlink(client, device, resend, out).await?,
        Command::Label { text, device } => account::label(client, device, &text, out).await?,
        Command::Proceed => account::proceed(client, out).await?,
        Command::DeleteAccount { name } => account::delete(client, &name, out).await?,
        Command::Passphrase { remove: true, .. } => {
            client.change_key(StoreKey::KeyFile).await?;
            writeln!(out, "this folder now opens with its key file, and no passphrase")?;
        }
        Command::Passphrase { new_passphrase_file: file, .. } => {
            client.change_key(device::new_passphrase(file.as_deref())?).await?;
            writeln!(out, "this folder now opens with the new passphrase")?;
        }
        // It needs no device, so `run` has dealt with it.
        Command::Completions { .. } => {}
    }
    Ok(ExitCode::SUCCESS)
}
