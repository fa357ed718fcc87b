//! The operator's commands.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Subcommand, value_parser};
use kwaay_server::{Error, Location, Name, Options, Service};

use crate::table::{Table, time};

/// How many rows are read at once.
const PAGE: usize = 1000;

#[derive(Subcommand)]
pub enum Operation {
    /// Print a new invite code, or list or revoke invites
    Invite {
        #[command(subcommand)]
        action: Option<InviteAction>,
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
    List {
        /// List the banned names instead
        #[arg(long)]
        banned: bool,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Delete an account with its prekeys and mailboxes
    Delete { name: Name },
    /// Delete an account, and keep its name, its devices and its invite from registering again
    Ban {
        name: Name,
        /// Also remove what it has sent and that still waits
        #[arg(long)]
        purge: bool,
    },
    /// Let a banned name register again
    Unban { name: Name },
    /// Write a snapshot to a new SQLite file, while the server runs
    Backup { file: PathBuf },
    /// Copy everything to an empty database; stop the server first
    Copy {
        /// A postgres:// URL, or a SQLite file
        #[arg(long, value_name = "URL|FILE")]
        to: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum InviteAction {
    /// List the invites that can still be used
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Withdraw an invite
    Revoke {
        /// Its code, or its id from `invite list`
        #[arg(value_name = "CODE|ID")]
        invite: String,
    },
}

impl Operation {
    pub async fn run(self, database: Location) -> Result<()> {
        let service = self.open(database).await?;
        let done = self.perform(&service).await;
        service.close().await;
        done
    }

    /// A database that no server has run on is most likely the wrong one.
    async fn open(&self, database: Location) -> Result<Service> {
        let mut options = Options::default();
        options.create = matches!(self, Self::Invite { action: None, create: true, .. });
        // Deleting a large account takes longer than a call may.
        options.database_timeout = Duration::from_secs(3600);
        match Service::open(database, options).await {
            Err(error @ Error::Unused(_)) if matches!(self, Self::Invite { action: None, .. }) => {
                bail!("{error}, or add --create for an invite before the first start")
            }
            opened => Ok(opened?),
        }
    }

    async fn perform(self, service: &Service) -> Result<()> {
        let said = match self {
            Self::Invite { action: None, uses, valid_for, .. } => {
                service.invite(uses, valid_for).await?
            }
            Self::Invite { action: Some(InviteAction::List { json }), .. } => {
                return list_invites(service, json).await;
            }
            Self::Invite { action: Some(InviteAction::Revoke { invite }), .. } => {
                let revoked = service.revoke_invite(&invite).await?;
                ensure!(revoked, "no invite that can still be used has this code or id");
                "revoked the invite".into()
            }
            Self::List { banned: false, json } => return list_accounts(service, json).await,
            Self::List { banned: true, json } => return list_bans(service, json).await,
            Self::Delete { name } => {
                ensure!(service.delete(&name).await?, "there is no account named {name}");
                format!("deleted {name}")
            }
            Self::Ban { name, purge } => ban(service, &name, purge).await?,
            Self::Unban { name } => {
                ensure!(service.unban(&name).await?, "the name {name} is not banned");
                format!("unbanned {name}")
            }
            Self::Backup { file: to } | Self::Copy { to } => {
                let to = Location::from(to);
                format!("copied {} to {to}", count(service.copy_to(to.clone()).await?, "account"))
            }
        };
        Ok(writeln!(io::stdout(), "{said}")?)
    }
}

async fn ban(service: &Service, name: &Name, purge: bool) -> Result<String> {
    let banned = service.ban(name).await?;
    let aside = if banned.had_account { "" } else { ", which has no account" };
    let mut lines = vec![format!("banned {name}{aside}")];
    lines.extend(banned.revoked_invites.iter().map(|id| format!("revoked its invite {id}")));
    if purge {
        lines.push(format!("removed {}", count(service.purge(name).await?, "envelope")));
    }
    Ok(lines.join("\n"))
}

async fn list_accounts(service: &Service, json: bool) -> Result<()> {
    let columns = [
        "account",
        "created",
        "devices",
        "one_time_prekeys",
        "mailbox_bytes",
        "last_seen",
        "sent_bytes",
    ];
    let (mut table, mut after) = (Table::new(columns, json)?, String::new());
    while let page = service.accounts(&after, PAGE).await?
        && let Some(last) = page.last()
    {
        after.clone_from(&last.name);
        for account in page {
            table.row([
                account.name.into(),
                time(account.created),
                account.devices.into(),
                account.one_time_prekeys.into(),
                account.mailbox_bytes.into(),
                account.last_seen.map(time).into(),
                account.sent_bytes.into(),
            ])?;
        }
    }
    Ok(table.finish()?)
}

async fn list_bans(service: &Service, json: bool) -> Result<()> {
    let (mut table, mut after) = (Table::new(["account", "since"], json)?, String::new());
    while let page = service.bans(&after, PAGE).await?
        && let Some(last) = page.last()
    {
        after.clone_from(&last.name);
        page.into_iter().try_for_each(|ban| table.row([ban.name.into(), time(ban.since)]))?;
    }
    Ok(table.finish()?)
}

async fn list_invites(service: &Service, json: bool) -> Result<()> {
    let mut table = Table::new(["id", "uses", "expires"], json)?;
    for invite in service.invites().await? {
        table.row([invite.id.into(), invite.uses.into(), time(invite.expires)])?;
    }
    Ok(table.finish()?)
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
