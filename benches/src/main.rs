//! The `kwaay-bench` command.
//!
//! Each subcommand is a module with an `Args` and a `run`. It hands [`measure::Trial`]s to
//! [`measure::interleave`] and lays the results out in a [`report::Report`].

mod batch;
mod client;
mod compare;
mod exhaustion;
mod measure;
mod options;
mod peer;
mod primitives;
mod ratchet;
mod report;
mod server;
mod split_kem;
mod tls;
mod workload;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::measure::Effort;
use crate::report::Format;

/// Times K-Waay beside other handshakes, and counts their bytes. With no subcommand: `compare`.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compare: compare::Args,
    #[command(flatten)]
    effort: Effort,
    /// How to print the results
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// Also draw times and bytes into this file
    #[arg(long, global = true, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Every handshake: time by phase, bytes, and what it offers
    Compare(compare::Args),
    /// FrodoKEX+ alone
    SplitKem(split_kem::Args),
    /// BatchReceive from 1 to 1,024 entries, and what running out of prekeys costs
    Batch(batch::Args),
    /// Messages on one chain and in alternating turns
    Ratchet(ratchet::Args),
    /// KEMTLS and KEMTLS-PDK beside classical and post-quantum TLS 1.3
    Tls(tls::Args),
    /// The KEMs and signatures underneath
    Primitives(primitives::Args),
    /// The prekey server under load, on SQLite and PostgreSQL
    Server(server::Args),
    /// What users wait for on a given line: time, round trips, requests, bytes and syncs
    Client(client::Args),
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// The fresh process in which `split-kem` times the first use of the matrix
    #[command(hide = true)]
    FirstUse(split_kem::Args),
    /// The processes that `client` measures
    #[command(hide = true, subcommand)]
    Part(client::Part),
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kwaay-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, compare, effort, format, plot }: Cli) -> Result<()> {
    if command.is_some() && compare != compare::Args::default() {
        let message = "--protocols and --peer go after the subcommand";
        Cli::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    let report = match command.unwrap_or(Command::Compare(compare)) {
        Command::Compare(args) => compare::run(&args, effort)?,
        Command::SplitKem(args) => split_kem::run(&args, effort)?,
        Command::Batch(args) => batch::run(&args, effort)?,
        Command::Ratchet(args) => ratchet::run(&args, effort)?,
        Command::Tls(args) => tls::run(&args, effort)?,
        Command::Primitives(args) => primitives::run(&args, effort)?,
        Command::Server(args) => server::run(&args, effort)?,
        Command::Client(args) => client::run(&args, effort)?,
        Command::Part(part) => return part.run(),
        Command::FirstUse(args) => return print(&split_kem::first_use(&args)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kwaay-bench", &mut script);
            return print(&String::from_utf8(script)?);
        }
    };
    print(&report.render(format)?)?;
    if let Some(path) = plot {
        std::fs::write(&path, report.plot()?).with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(())
}

/// A reader that has had enough, like `head`, is no error.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print the results"),
    }
}

/// Finds a mistake in the path before the run, not after it.
fn svg_path(text: &str) -> Result<PathBuf> {
    let path = std::path::absolute(text)?;
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    ensure!(is_svg && !path.is_dir(), "the plot is an SVG file, so its name must end in .svg");
    ensure!(path.parent().is_some_and(|folder| folder.is_dir()), "its folder does not exist");
    Ok(path)
}
