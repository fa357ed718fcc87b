//! The work that is measured. Each kind gets a new server, and adds a row or a few.
//!
//! A new kind is a variant of [`Work`] and a function that sets its devices up and calls
//! [`Site::measure`]. The report finds its rows by itself. What a measured device must do for it is
//! a method of `Device`, and an order in `parts.rs` and `device.py`.

mod files;
mod inbox;
mod many;
mod pair;
mod strangers;

use std::time::Instant;

use anyhow::Result;

use super::Args;
use super::device::Interface;
use super::site::Site;
use crate::measure::Effort;

/// The bytes of a short message.
const SHORT: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    SignUp,
    Messages,
    Calls,
    Sends,
    Group,
    Attachment,
    Idle,
    Repost,
    Backlog,
    Handshakes,
}

/// How much of each kind is done.
pub struct Sizes {
    rounds: usize,
    quick: bool,
    contacts: Vec<usize>,
    messages: Vec<usize>,
    handshakes: Vec<usize>,
    members: Vec<usize>,
}

impl Sizes {
    pub fn new(args: &Args, effort: Effort) -> Self {
        let sorted = |given: &[usize], full: &[usize], quick: &[usize]| {
            let default = if effort.quick { quick } else { full };
            let mut sizes =
                crate::options::distinct(if given.is_empty() { default } else { given });
            sizes.sort_unstable();
            sizes
        };
        Self {
            rounds: effort.rounds.unwrap_or(if effort.quick { 1 } else { 5 }),
            quick: effort.quick,
            contacts: sorted(&args.contacts, &[10], &[2]),
            messages: sorted(&args.messages, &[1000, 10_000], &[100]),
            handshakes: sorted(&args.handshakes, &[128], &[8]),
            members: sorted(&args.members, &[10, 100], &[2]),
        }
    }

    fn pick(&self, full: usize, quick: usize) -> usize {
        if self.quick { quick } else { full }
    }
}

impl Work {
    pub const ALL: [Self; 10] = [
        Self::SignUp,
        Self::Messages,
        Self::Calls,
        Self::Sends,
        Self::Group,
        Self::Attachment,
        Self::Idle,
        Self::Repost,
        Self::Backlog,
        Self::Handshakes,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::SignUp => "sign_up",
            Self::Messages => "messages",
            Self::Calls => "calls",
            Self::Sends => "sends",
            Self::Group => "group",
            Self::Attachment => "attachment",
            Self::Idle => "idle",
            Self::Repost => "repost",
            Self::Backlog => "backlog",
            Self::Handshakes => "handshakes",
        }
    }

    /// Another release may have no groups or files, and only the library can have its clock set.
    pub fn applies(self, args: &Args, interface: &Interface) -> bool {
        match self {
            Self::Group | Self::Attachment => args.server.is_none(),
            Self::Repost => matches!(interface, Interface::Library),
            _ => true,
        }
    }

    /// Flags for its server.
    pub fn limits(self) -> &'static [&'static str] {
        match self {
            Self::Idle => &["--long-poll=1s"],
            // By default one sender may fill only 32 MiB of a mailbox.
            Self::Repost => &["--mailbox-shares=1"],
            _ => &[],
        }
    }

    pub async fn run(self, site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
        match self {
            Self::SignUp => pair::sign_up(site, sizes).await,
            Self::Messages => pair::messages(site, sizes).await,
            Self::Calls => pair::calls(site, sizes).await,
            Self::Sends => pair::sends(site, sizes).await,
            Self::Group => many::group(site, sizes).await,
            Self::Attachment => files::attachment(site, sizes).await,
            Self::Idle => pair::idle(site, sizes).await,
            Self::Repost => many::repost(site, sizes).await,
            Self::Backlog => inbox::backlog(site, sizes).await,
            Self::Handshakes => inbox::handshakes(site, sizes).await,
        }
    }
}

async fn until_done(work: impl Future<Output = Result<()>>) -> Result<Instant> {
    work.await.map(|()| Instant::now())
}
