use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand};
use kwaay_client::Suite;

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
    /// The server's address, which is remembered once that server shows that it holds this device
    /// [default: http://127.0.0.1:8470]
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
    /// An http://, https:// or socks5h:// proxy, in place of HTTPS_PROXY and ALL_PROXY. It is not
    /// remembered
    #[arg(long, global = true, env = "KWAAY_PROXY", hide_env_values = true, value_name = "URL")]
    pub proxy: Option<String>,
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
    /// How many one-time prekeys to keep on the server; 0 is allowed [default: follow their use]
    #[arg(long, value_name = "N", value_parser = number::<usize>)]
    pub prekeys: Option<usize>,
    #[arg(long, default_value_t)]
    #[arg(help = Suite::choices() + "; everyone who talks to each other needs the same")]
    pub suite: Suite,
    /// What the account's devices call this one; nobody else can read it
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

#[derive(Args)]
pub struct SendArgs {
    /// The recipient, or with --conversation up to 1,000 with commas between them
    #[arg(value_name = "NAME")]
    pub names: String,
    /// The message, in quotes; put `--` before one that starts with `-` [default: standard input]
    pub text: Option<OsString>,
    /// The rest of a message that was not quoted.
    #[arg(hide = true)]
    pub unquoted: Vec<OsString>,
    /// Send this file's content as the message
    #[arg(long, conflicts_with = "text", value_name = "PATH")]
    pub file: Option<PathBuf>,
    /// Your own id for the message; repeating it sends nothing twice
    #[arg(long)]
    pub id: Option<String>,
    /// Your id for the conversation of these recipients
    #[arg(long, value_name = "ID")]
    pub conversation: Option<String>,
    /// Attach a file of up to 1 GiB; can be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
    /// What the message is, such as text/markdown or reaction
    #[arg(long = "type", value_name = "TYPE")]
    pub content_type: Option<String>,
    /// Send a passing signal of up to 4 KiB, which only `receive --follow --signals` shows
    #[arg(long, conflicts_with = "attach")]
    pub ephemeral: bool,
}

#[derive(Args)]
pub struct ReceiveArgs {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Stay connected, and print messages as they come
    #[arg(long)]
    pub follow: bool,
    /// Also print each change of an outgoing message's state
    #[arg(long, requires = "follow")]
    pub ticks: bool,
    /// Also print ephemeral messages
    #[arg(long, requires = "follow")]
    pub signals: bool,
    /// Save attachments in this folder, in place of printing handles for `kwaay download`
    #[arg(long, value_name = "DIR")]
    pub save_to: Option<PathBuf>,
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
    /// Send a message of up to 1 MiB, to one account or several
    Send(SendArgs),
    /// Withdraw a message that is still queued
    Cancel {
        /// Its id, from `send` or `status`
        id: String,
    },
    /// Do all pending work and print new messages
    Receive(ReceiveArgs),
    /// Save attachments, and print their paths
    Download {
        /// What `receive` printed for each
        #[arg(required = true, value_name = "HANDLE")]
        handles: Vec<String>,
        /// The folder to save them in
        #[arg(long, default_value = ".", value_name = "DIR")]
        save_to: PathBuf,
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
        /// The safety number that they read out. If it is right, mark them as verified; if not,
        /// fail and accept nothing
        #[arg(long, value_name = "DIGITS")]
        number: Option<String>,
    },
    /// Drop all prekeys and sessions; conversations resume
    Reset,
    /// Stop reporting failed and unconfirmed messages, and past events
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
        #[arg(long, conflicts_with_all = ["name", "prekeys", "suite", "label"], value_name = "CODE")]
        approve: Option<String>,
    },
    /// Remove a device from this account
    Unlink {
        /// Its number, from `status`
        #[arg(value_parser = number::<u32>)]
        device: u32,
        /// Send anew what it left unconfirmed. Only if you wrote that, and no thief
        #[arg(long)]
        resend: bool,
    },
    /// Give a device a label that only this account can read
    Label {
        /// Up to 64 characters, in quotes; "" removes it
        text: String,
        /// Its number, from `status` [default: this device]
        #[arg(long, value_name = "NUMBER", value_parser = number::<u32>)]
        device: Option<u32>,
    },
    /// On a new device, stop waiting for the account's pins and blocks
    Proceed,
    /// Set, change or remove the passphrase of this folder
    Passphrase {
        /// Read the new one from the first line of a file. KWAAY_NEW_PASSPHRASE also gives it
        /// without asking
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
        /// Use a key file from now on
        #[arg(long, conflicts_with = "new_passphrase_file")]
        remove: bool,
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
