//! Removing devices and accounts, and telling those whom a change of devices concerns.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use kwaay_core::{Address, DAY, Name};
use kwaay_proto::{Code, Refusal, Removal};

use super::letters::{ID_LEN, NOTICE};
use crate::Error;
use crate::db::{DEVICE_TABLES, Sql, params};
use crate::error::Fault;
use crate::state::State;

/// How long a removed token is told what became of it.
const REMEMBERED: i64 = 366 * DAY;

/// How many senders are told at once, and so share a sync of the disk.
const AT_ONCE: usize = 8;

/// A row of `devices`, locked.
pub(super) struct Member {
    pub id: i64,
    pub address: Address,
    fingerprint: Vec<u8>,
    /// Whether it is in the roster.
    pub active: bool,
}

/// The server's word that a device was linked or removed.
#[derive(Clone)]
pub(super) struct Notice {
    about: String,
    id: [u8; ID_LEN],
    posted: i64,
}

/// What is left to do after the commit that linked or removed devices.
#[derive(Default)]
#[must_use]
pub(crate) struct Aftermath {
    removed: Vec<i64>,
    /// The devices that got a notice.
    told: Vec<(i64, Address)>,
    /// The senders of dropped letters. Theirs are other accounts' rows, so they are told later.
    senders: Vec<(Address, Notice)>,
}

impl Notice {
    /// Its id is keyed, since a device could otherwise hide it behind a letter with the same id.
    pub fn new(state: &State, about: &Member, linked: bool) -> Self {
        let (address, posted) = (about.address.to_string(), state.now());
        let fields = [address.as_bytes(), &about.fingerprint, &[linked.into()]];
        let [high, low] = ["notice", "notice's end"].map(|half| state.keyed_hash(half, &fields));
        Self {
            about: address,
            id: (i128::from(high) << 64 | i128::from(low)).to_be_bytes(),
            posted,
        }
    }

    /// Puts it into a locked mailbox, and says whether it did. Protocol 1 knows no notices.
    async fn deliver(&self, sql: &Sql, device: i64) -> Result<bool, Error> {
        let insert = "INSERT INTO letters
            SELECT id, COALESCE((SELECT max(seq) FROM letters WHERE device = $1), 0) + 1,
                $2, $3, $4, 0, $5, $6, $6, 0, 0
            FROM devices WHERE id = $1 AND protocol > 1 ON CONFLICT DO NOTHING RETURNING seq";
        let with = params![device, &self.id[..], &*self.about, NOTICE, self.posted, Vec::new()];
        Ok(sql.maybe::<()>(insert, with).await?.is_some())
    }
}

impl Aftermath {
    /// Whether any device was removed.
    pub fn removed_any(&self) -> bool {
        !self.removed.is_empty()
    }

    /// Leaves a notice for a device of the locked account.
    pub(super) async fn tell(
        &mut self,
        sql: &Sql,
        to: &Member,
        notice: &Notice,
    ) -> Result<(), Error> {
        if notice.deliver(sql, to.id).await? {
            self.told.push((to.id, to.address.clone()));
        }
        Ok(())
    }

    /// Removes a device, and remembers why if it was in the roster.
    pub(super) async fn remove(
        &mut self,
        state: &State,
        sql: &Sql,
        device: &Member,
        why: Removal,
    ) -> Result<(), Error> {
        if device.active {
            let select = "SELECT DISTINCT sender FROM letters
                WHERE device = $1 AND alias <> $2 AND expires = 0";
            let senders: Vec<(String,)> = sql.all(select, params![device.id, NOTICE]).await?;
            let senders: BTreeSet<Address> = senders.iter().flat_map(|(to,)| to.parse()).collect();
            let notice = Notice::new(state, device, false);
            self.senders.extend(senders.into_iter().map(|sender| (sender, notice.clone())));
            let removal = params![device.id, why as i64, state.now() + REMEMBERED];
            sql.insert("removals", vec![removal]).await?;
        }
        self.removed.push(device.id);
        delete_device(sql, device.id).await
    }

    /// Wakes the long polls and tells the senders. One that is not told finds out when it next asks
    /// which of its letters are held.
    pub async fn finish(self, state: &State) {
        let wake = |(device, address): (i64, Address)| {
            state.ring(device);
            state.options.wake.iter().for_each(|wake| wake(&address));
        };
        self.removed.into_iter().for_each(|device| state.ring(device));
        self.told.into_iter().for_each(wake);
        let tell = |(sender, notice)| state.db.write(|sql| tell_sender(sql, sender, notice));
        let mut told = stream::iter(self.senders).map(tell).buffered(AT_ONCE);
        while let Some(told) = told.next().await {
            match told {
                Ok(told) => told.into_iter().for_each(wake),
                Err(error) => {
                    tracing::warn!(%error, "a sender was not told of its dropped letters")
                }
            }
        }
    }
}

async fn tell_sender(
    sql: Sql,
    sender: Address,
    notice: Notice,
) -> Result<Option<(i64, Address)>, Error> {
    let select = "SELECT id FROM devices WHERE account = $1 AND number = $2 AND joining_until = 0";
    let Some((device,)) = sql.lock(select, params![&sender.account, sender.device]).await? else {
        return Ok(None);
    };
    Ok(notice.deliver(&sql, device).await?.then_some((device, sender)))
}

/// Locks all devices of a locked account, those that wait to join it too.
pub(super) async fn lock_members(sql: &Sql, account: &Name) -> Result<Vec<Member>, Error> {
    let select = "SELECT id, number, fingerprint, joining_until = 0 FROM devices
        WHERE account = $1 ORDER BY id";
    let rows: Vec<(_, i64, _, _)> = sql.lock_all(select, params![account]).await?;
    let members = rows.into_iter().map(|(id, number, fingerprint, active)| Member {
        id,
        address: account.device(number as u32),
        fingerprint,
        active,
    });
    Ok(members.collect())
}

/// Removes an account, if there is one. Its devices will be told `why`.
pub(crate) async fn delete_account(
    state: &State,
    sql: &Sql,
    account: &Name,
    why: Removal,
) -> Result<Aftermath, Error> {
    sql.run("DELETE FROM accounts WHERE name = $1", params![account]).await?;
    sql.run("DELETE FROM roster_parts WHERE account = $1", params![account]).await?;
    // The sweep erases them, a few chunks at a time.
    let expire =
        "UPDATE files SET account = '', expires = 0 WHERE account = $1 AND length(account) > 0";
    sql.run(expire, params![account]).await?;
    let mut aftermath = Aftermath::default();
    for device in lock_members(sql, account).await? {
        aftermath.remove(state, sql, &device, why).await?;
    }
    aftermath.senders.retain(|(sender, _)| sender.account != *account);
    Ok(aftermath)
}

/// Deletes a device's rows, and tells nobody.
pub(crate) async fn delete_device(sql: &Sql, device: i64) -> Result<(), Error> {
    // First, because this takes the device's lock.
    sql.run("DELETE FROM devices WHERE id = $1", params![device]).await?;
    let release = "INSERT INTO body_counts
        SELECT body, -count(*) FROM letters WHERE device = $1 AND body > 0 GROUP BY body";
    sql.run(release, params![device]).await?;
    for table in &DEVICE_TABLES {
        sql.run(format!("DELETE FROM {table} WHERE device = $1"), params![device]).await?;
    }
    Ok(())
}

/// The refusal for a token that no device has.
pub(super) async fn gone(sql: &Sql, device: i64) -> Result<Fault, Error> {
    let select = "SELECT reason FROM removals WHERE device = $1";
    let (reason,): (i64,) = sql.maybe(select, params![device]).await?.unwrap_or_default();
    let removal = Removal::try_from(reason as i32).unwrap_or_default();
    let message = match removal {
        Removal::Unknown => return Ok(Fault::unknown_token()),
        Removal::Unlinked => "this device was unlinked from its account",
        Removal::AccountDeleted => "this device's account was deleted",
        Removal::Banned => "the server's operator has banned this device's account",
    };
    let (code, removal) = (Code::UnknownToken.into(), removal.into());
    Ok(Fault::Refused(Refusal { code, message: message.into(), retry_after: 0, removal }))
}
