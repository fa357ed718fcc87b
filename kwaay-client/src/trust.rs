//! Whose identity is whose. The first roster seen for an account is pinned. After that a device
//! counts only if a pinned one has linked it, and anything else waits for the app's word.

use kwaay_core::{Address, Fingerprint, Identity, Name, Roster, RosterError, Verdict};
use kwaay_proto as proto;

use crate::error::{Error, Result};
use crate::store::{Parsed, Tx};
use crate::{StoreError, held, outbox};

/// The number of the device that founds an account. Any other has joined it.
pub(crate) const FIRST_DEVICE: u32 = 1;

const CACHED_ROSTERS: usize = 32;

/// What the pinned roster says of an identity at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Trusted,
    Removed,
    Unknown,
}

impl Standing {
    pub fn of(pinned: Option<&Roster>, device: u32, fingerprint: &Fingerprint) -> Self {
        match pinned {
            Some(roster)
                if roster.identity(device).map(Identity::fingerprint) == Some(fingerprint) =>
            {
                Self::Trusted
            }
            Some(roster) if roster.removed().iter().any(|id| id.fingerprint() == fingerprint) => {
                Self::Removed
            }
            _ => Self::Unknown,
        }
    }
}

pub(crate) fn pinned(tx: &Tx<'_>, account: &Name) -> Result<Option<Roster>> {
    // A page of envelopes asks again and again, and a long roster is slow to read.
    if let Some(cached) = tx.rosters.borrow().get(account) {
        return Ok(Some(cached.clone()));
    }
    let sql = "SELECT roster FROM contacts WHERE account = ? AND roster IS NOT NULL";
    let pinned = roster(tx, sql, account)?;
    let mut cache = tx.rosters.borrow_mut();
    if cache.len() == CACHED_ROSTERS {
        cache.clear();
    }
    cache.extend(pinned.clone().map(|roster| (account.clone(), roster)));
    Ok(pinned)
}

/// The changed identity that waits to be accepted.
pub(crate) fn proposed(tx: &Tx<'_>, account: &Name) -> Result<Option<Roster>> {
    roster(tx, "SELECT proposed FROM contacts WHERE account = ? AND proposed IS NOT NULL", account)
}

fn roster(tx: &Tx<'_>, sql: &str, account: &Name) -> Result<Option<Roster>> {
    let import =
        |(bytes,): (Vec<u8>,)| Roster::import(account, &bytes).map_err(StoreError::damaged);
    Ok(tx.row(sql, (account.as_str(),))?.map(import).transpose()?)
}

pub(crate) fn is_blocked(tx: &Tx<'_>, account: &Name) -> Result<bool> {
    tx.exists("SELECT 1 FROM contacts WHERE account = ? AND blocked", (account.as_str(),))
}

/// Makes the rows that everything about a device hangs from.
pub(crate) fn meet(tx: &Tx<'_>, peer: &Address) -> Result<()> {
    let account = peer.account.as_str();
    tx.run("INSERT OR IGNORE INTO contacts (account) VALUES (?)", (account,))?;
    tx.run(
        "INSERT OR IGNORE INTO peers (address, account) VALUES (?, ?)",
        (peer.to_string(), account),
    )?;
    Ok(())
}

/// Has the roster looked up before anything more goes to this account.
pub(crate) fn doubt(tx: &Tx<'_>, account: &Name) -> Result<()> {
    let sql = "INSERT INTO contacts (account, lookup_at) VALUES (?, 0)
               ON CONFLICT DO UPDATE SET lookup_at = 0 WHERE lookup_at IS NULL";
    tx.run(sql, (account.as_str(),)).map(drop)
}

/// Judges an identity that has just proved itself at `sender`, and pins it if it is the first.
pub(crate) fn judge(tx: &Tx<'_>, sender: &Address, identity: &Identity) -> Result<Standing> {
    let pinned = pinned(tx, &sender.account)?;
    if pinned.is_none() && sender.device == FIRST_DEVICE {
        pin(tx, &Roster::new(sender.clone(), identity.clone()))?;
        return Ok(Standing::Trusted);
    }
    let standing = Standing::of(pinned.as_ref(), sender.device, identity.fingerprint());
    if standing == Standing::Unknown {
        doubt(tx, &sender.account)?;
    }
    Ok(standing)
}

/// Takes in the server's word on an account: its roster, or `None` if there is no such account.
pub(crate) fn learn(tx: &Tx<'_>, account: &Name, offered: Option<&proto::Roster>) -> Result<()> {
    match offered {
        Some(offered) => {
            let known = pinned(tx, account)?.map_or_else(|| first_device(account, offered), Ok)?;
            match known.reconcile(offered).map_err(|error| bad_roster(account, error))? {
                Verdict::Trusted(roster) => pin(tx, &roster)?,
                Verdict::Changed(roster) if *account != tx.address.account => propose(tx, &roster)?,
                Verdict::Changed(roster) => renew_own(tx, &known, &roster)?,
            }
        }
        None => {
            outbox::stop_sending(tx, account, &Error::UnknownAccount(account.clone()).to_string())?
        }
    }
    if *account == tx.address.account {
        tx.run("UPDATE device SET asked_to_join = NULL WHERE asked_to_join IS NOT NULL", ())?;
    }
    tx.run("UPDATE contacts SET lookup_at = NULL WHERE account = ?", (account.as_str(),))?;
    question_held(tx, account)
}

/// An offered roster without its links and removals.
pub(crate) fn first_device(account: &Name, offered: &proto::Roster) -> Result<Roster> {
    let first = proto::Roster {
        first: offered.first.clone(),
        statements: Vec::new(),
        ..Default::default()
    };
    Roster::verify(account, &first).map_err(|error| bad_roster(account, error))
}

fn bad_roster(account: &Name, error: RosterError) -> Error {
    Error::BadAnswer(format!("the devices of {account}: {error}"))
}

/// This account gets a copy of all that is sent, so a stranger in it is never up for acceptance. It
/// can start anew only from one of its devices, which has registered again.
fn renew_own(tx: &Tx<'_>, known: &Roster, offered: &Roster) -> Result<()> {
    let first = first_device(known.account(), offered.as_proto())?;
    let founder_is_known = first.devices().all(|(number, id)| known.identity(number) == Some(id));
    // Signatures do not age, so it takes this device's own request too: to found, or to join.
    let asked: Option<bool> = tx.value("SELECT asked_to_join FROM device", ())?;
    let as_asked = asked == Some(first.identity(tx.address.device).is_none())
        && offered.peer(tx.address.device).as_ref() == Some(tx.party.peer());
    let mut revives = false;
    for identity in offered.devices().map(|(_, identity)| identity).chain(offered.removed()) {
        revives |=
            tx.exists("SELECT 1 FROM unlinked WHERE fingerprint = ?", (identity.fingerprint(),))?;
    }
    if founder_is_known && as_asked && !revives {
        return pin(tx, offered);
    }
    held::drop_all(tx, known.account())?;
    Err(bad_roster(known.account(), RosterError::Unendorsed))
}

/// Pins the changed identity, on the app's word.
pub(crate) fn accept(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    pin(tx, roster)?;
    // What is still held may be from a device that was linked in the meantime.
    doubt(tx, roster.account())
}

/// Makes an identity change of held messages that the server's roster did not explain.
fn question_held(tx: &Tx<'_>, account: &Name) -> Result<()> {
    if *account == tx.address.account {
        return held::drop_all(tx, account);
    }
    let Some((device, identity)) = held::identities(tx, account)?.pop() else {
        return Ok(());
    };
    propose(tx, &Roster::new(account.device(device), identity))
}

/// One change at a time: the number that the user is comparing must not move.
fn propose(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    let sql = "INSERT INTO contacts (account, proposed) VALUES (?1, ?2)
               ON CONFLICT DO UPDATE SET proposed = ?2 WHERE proposed IS NULL";
    tx.run(sql, (roster.account().as_str(), roster.export())).map(drop)
}

pub(crate) fn pin(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    let account = roster.account();
    let before = pinned(tx, account)?;
    tx.rosters.borrow_mut().remove(account);
    tx.run(
        "INSERT INTO contacts (account, roster) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET roster = ?2",
        (account.as_str(), roster.export()),
    )?;
    for removed in roster.removed().iter().filter(|_| *account == tx.address.account) {
        tx.run("INSERT OR IGNORE INTO unlinked VALUES (?)", (removed.fingerprint(),))?;
    }
    for Parsed::<Address>(peer) in
        tx.column("SELECT address FROM peers WHERE account = ?", (account.as_str(),))?
    {
        let now = roster.identity(peer.device);
        let old = before.as_ref().and_then(|before| before.identity(peer.device));
        if let Some(old) = old.filter(|&old| Some(old) != now) {
            forget_identity(tx, &peer, old)?;
        }
        // A device that was never pinned may yet turn out to be linked.
        if now.is_none() && old.is_some() {
            outbox::drop_device(tx, &peer)?;
        }
    }
    let is_pinned =
        |change: Roster| change.devices().all(|(n, new)| roster.identity(n) == Some(new));
    if proposed(tx, account)?.is_some_and(is_pinned) {
        tx.run("UPDATE contacts SET proposed = NULL WHERE account = ?", (account.as_str(),))?;
    }
    outbox::fan_out(tx, roster)?;
    held::release(tx, roster)
}

/// Drops what was made for an identity that no longer has this address.
fn forget_identity(tx: &Tx<'_>, peer: &Address, identity: &Identity) -> Result<()> {
    let peer = peer.to_string();
    tx.run("DELETE FROM sessions WHERE peer = ? AND identity = ?", (&peer, identity.as_bytes()))?;
    tx.run("DELETE FROM envelopes WHERE peer = ? AND session IS NOT NULL", (&peer,))?;
    tx.run("DELETE FROM receipts WHERE peer = ?", (&peer,))?;
    let sql = "UPDATE peers SET failures = 0, retry_at = 0, cause = NULL, reset_prekey = NULL
               WHERE address = ?";
    tx.run(sql, (&peer,)).map(drop)
}

/// Drops the pinned identity, and all that hangs from it.
pub(crate) fn forget(tx: &Tx<'_>, account: &Name) -> Result<()> {
    tx.rosters.borrow_mut().remove(account);
    tx.run("DELETE FROM contacts WHERE account = ?", (account.as_str(),)).map(drop)
}

pub(crate) fn owe_receipt(tx: &Tx<'_>, peer: &Address, id: &str, sent_at: i64) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?)";
    tx.run(sql, (peer.to_string(), id, sent_at, tx.now)).map(drop)
}
