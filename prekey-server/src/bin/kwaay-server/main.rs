//! The `kwaay-server` command.

#[cfg(feature = "kemtls")]
mod kemtls;
mod operate;
mod serve;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use kwaay_server::Location;

/// K-Waay's prekey server: identities, prekeys and mailboxes
#[derive(Parser)]
#[command(name = "kwaay-server", version)]
struct Cli {
    /// A SQLite file, or a postgres:// URL
    #[arg(long, global = true, value_name = "FILE|URL", default_value = "kwaay-server.db")]
    database: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Serve>),
    #[command(flatten)]
    Operate(operate::Operation),
    /// Make a KEMTLS key and certificate for the server or a client, and an authority if there is none
    #[cfg(feature = "kemtls")]
    Certify(kemtls::Certify),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let cli = command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = cli.unwrap_or_else(|error| without_urls(error).exit());
    let Err(error) = run(cli) else { return ExitCode::SUCCESS };
    if error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

/// The command line, in which each `--some-flag` has the twin `KWAAY_SOME_FLAG`. The switches of
/// the operator's commands have none, so that a stray variable cannot purge or create anything.
fn command() -> clap::Command {
    let twin = |arg: Arg| {
        let alone = ["banned", "create", "json", "purge"];
        let Some(long) = arg.get_long().filter(|long| !alone.contains(long)) else { return arg };
        let name: &str = format!("KWAAY_{}", long.to_uppercase().replace('-', "_")).leak();
        let switch = matches!(arg.get_action(), ArgAction::SetTrue);
        // A URL may hold a password.
        let arg = arg.env(name).hide_env_values(true);
        if switch { arg.value_parser(BoolishValueParser::new()) } else { arg }
    };
    Cli::command().mut_args(twin).mut_subcommands(|command| command.mut_args(twin))
}

/// clap repeats a word that is out of place, which may be a URL with a password.
fn without_urls(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        if let Some(ContextValue::String(word)) = error.get(kind)
            && Location::from(word).file().is_none()
        {
            error.insert(kind, ContextValue::String("(a URL)".into()));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

#[tokio::main]
async fn run(cli: Cli) -> Result<()> {
    let database = Location::from(cli.database);
    match cli.command {
        Command::Serve(serve) => serve.run(database).await,
        Command::Operate(operation) => operation.run(database).await,
        #[cfg(feature = "kemtls")]
        Command::Certify(certify) => certify.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "kwaay-server", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
