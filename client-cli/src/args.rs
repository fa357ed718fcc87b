use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand};
use kwaay_client::{DEFAULT_POOL, Suite};

/// Post-quantum, deniable end-to-end encrypted messages. This software is unaudited.
#[derive(Parser)]
#[command(name = "kwaay", version)]
#[command(after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 75 try again later.")]
pub struct Cli {
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// The device's folder [default: ~/.kwaay]
    #[arg(long, global = true, env = "KWAAY_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The server's address, which is remembered [default: http://127.0.0.1:8470]
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// The PEM certificate of a private authority to trust for the server, which is remembered.
    /// kemtls:// needs one
    #[arg(long, global = true, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// A client certificate with its key, for a kemtls:// server that requires one. It is
    /// remembered, encrypted
    #[arg(long, global = true, value_name = "FILE")]
    pub client_key: Option<PathBuf>,
    /// Ask for a passphrase to protect the store, in place of a key file. KWAAY_PASSPHRASE gives
    /// it without asking
    #[arg(long, global = true, conflicts_with = "passphrase_file")]
    pub passphrase: bool,
    /// Read the passphrase from the first line of a file
    #[arg(long, global = true, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct NewDevice {
    /// How many one-time prekeys to keep on the server; 0 is allowed
    #[arg(long, default_value_t = DEFAULT_POOL, value_name = "N", value_parser = number::<usize>)]
    pub prekeys: usize,
    /// hybrid, pq512 or pq512-falcon; everyone who talks to each other needs the same
    #[arg(long, default_value_t)]
    pub suite: Suite,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make an identity and register a name
    Init {
        /// 1 to 64 of a-z 0-9 . _ - @ +
        name: String,
        #[command(flatten)]
        new: NewDevice,
        /// The invite code, if the server wants one
        #[arg(long, env = "KWAAY_INVITE", hide_env_values = true, value_name = "CODE")]
        invite: Option<String>,
    },
    /// Send a message of up to 1 MiB
    Send {
        /// The recipient
        name: String,
        /// The message, in quotes; put `--` before one that starts with `-` [default: standard input]
        text: Option<OsString>,
        /// The rest of a message that was not quoted.
        #[arg(hide = true)]
        unquoted: Vec<OsString>,
        /// Send this file's content
        #[arg(long, conflicts_with = "text", value_name = "PATH")]
        file: Option<PathBuf>,
        /// Your own id for the message; repeating it sends nothing twice
        #[arg(long)]
        id: Option<String>,
    },
    /// Do all pending work and print new messages
    Receive {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        /// Stay connected, and print messages as they come
        #[arg(long)]
        follow: bool,
    },
    /// Show prekey pools, devices, contacts and undelivered messages
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the safety number to compare with a contact
    Verify {
        /// The contact
        name: String,
        /// Approve the contact's present identity
        #[arg(long)]
        accept: bool,
        /// The safety number that they read out; fail, and accept nothing, if it is another
        #[arg(long, value_name = "DIGITS")]
        number: Option<String>,
    },
    /// Drop all prekeys and sessions, as after restoring a backup; conversations resume
    Reset,
    /// Stop reporting failed and unconfirmed messages
    Dismiss {
        /// Only this message
        id: Option<String>,
    },
    /// Drop all that comes from an account
    Block {
        /// The account
        name: String,
    },
    /// Undo `block`
    Unblock {
        /// The account
        name: String,
    },
    /// Drop a contact's pinned identity, sessions and held messages
    Forget {
        /// The contact
        name: String,
    },
    /// Add a device: `link NAME` on the new one, then `link --approve CODE` on an existing one
    Link {
        /// The account that this new device asks to join
        #[arg(required_unless_present = "approve")]
        name: Option<String>,
        #[command(flatten)]
        new: NewDevice,
        /// The code that the new device shows
        #[arg(long, conflicts_with_all = ["name", "prekeys", "suite"], value_name = "CODE")]
        approve: Option<String>,
    },
    /// Remove a device from this account
    Unlink {
        /// Its number, from `status`
        #[arg(value_parser = number::<u32>)]
        device: u32,
    },
    /// Remove this account and its mail from the server, for good
    DeleteAccount {
        /// This account's name, to confirm
        name: String,
    },
    /// Print the completion script for a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn number<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.trim().parse().or(Err("expected a whole number"))
}
