//! The `kwaay-server` command.

#[cfg(feature = "kemtls")]
mod kemtls;
mod serve;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser};
use kwaay_core::Name;
use kwaay_server::{Error, Location, Options, Service};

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
    Operate(Operation),
    /// Make a KEMTLS key and certificate for the server or a client, and an authority if there is none
    #[cfg(feature = "kemtls")]
    Certify(kemtls::Certify),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum Operation {
    /// Print a new invite code
    Invite {
        /// How many accounts it can register
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
        uses: u32,
        /// How long it lasts
        #[arg(long, value_name = "TIME", default_value = "7days")]
        #[arg(value_parser = humantime::parse_duration)]
        valid_for: Duration,
        /// Make the database if no server has run on it yet
        #[arg(long)]
        create: bool,
    },
    /// List the accounts, as tab-separated columns
    List,
    /// Delete an account with its prekeys and mailboxes
    Delete { name: Name },
    /// Write a snapshot to a new SQLite file, while the server runs
    Backup { file: PathBuf },
    /// Copy everything to an empty database; stop the server first
    Copy {
        /// A postgres:// URL, or a SQLite file
        #[arg(long, value_name = "URL|FILE")]
        to: PathBuf,
    },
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

/// The command line, in which each `--some-flag` has the twin `KWAAY_SOME_FLAG`.
fn command() -> clap::Command {
    let twin = |arg: Arg| {
        let Some(long) = arg.get_long() else { return arg };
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
        Command::Operate(operation) => {
            let service = open(database, &operation).await?;
            let done = operation.run(&service).await;
            service.close().await;
            done
        }
        #[cfg(feature = "kemtls")]
        Command::Certify(certify) => certify.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "kwaay-server", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

/// A database that no server has run on is most likely the wrong one.
async fn open(database: Location, operation: &Operation) -> Result<Service> {
    let mut options = Options::default();
    options.create = matches!(operation, Operation::Invite { create: true, .. });
    options.database_timeout = Duration::from_secs(3600);
    match Service::open(database, options).await {
        Err(error @ Error::Unused(_)) if matches!(operation, Operation::Invite { .. }) => {
            bail!("{error}, or add --create for an invite before the first start")
        }
        opened => Ok(opened?),
    }
}

impl Operation {
    async fn run(self, service: &Service) -> Result<()> {
        let mut out = io::stdout();
        match self {
            Self::Invite { uses, valid_for, .. } => {
                writeln!(out, "{}", service.invite(uses, valid_for).await?)?;
            }
            Self::List => list(service).await?,
            Self::Delete { name } => {
                ensure!(service.delete(&name).await?, "there is no account named {name}");
                writeln!(out, "deleted {name}")?;
            }
            Self::Backup { file: to } | Self::Copy { to } => {
                let to = Location::from(to);
                let accounts = service.copy_to(to.clone()).await?;
                let plural = if accounts == 1 { "" } else { "s" };
                writeln!(out, "copied {accounts} account{plural} to {to}")?;
            }
        }
        Ok(())
    }
}

async fn list(service: &Service) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout());
    writeln!(out, "account\tcreated\tdevices\tone_time_prekeys\tmailbox_bytes")?;
    let mut after = String::new();
    loop {
        let page = service.accounts(&after, 1000).await?;
        if page.is_empty() {
            return Ok(out.flush()?);
        }
        for account in page {
            let created = humantime::format_rfc3339_seconds(account.created);
            let (devices, prekeys, bytes) =
                (account.devices, account.one_time_prekeys, account.mailbox_bytes);
            writeln!(out, "{}\t{created}\t{devices}\t{prekeys}\t{bytes}", account.name)?;
            after = account.name;
        }
    }
}
