//! Messages from an identity that is not trusted. They wait in the inbox, unseen and unconfirmed.

use kwaay_core::{Identity, Name, Roster};

use crate::StoreError;
use crate::error::Result;
use crate::store::Tx;
use crate::trust::{Standing, owe_receipt};

/// Who wrote what is held, the latest last.
pub(crate) fn identities(tx: &Tx<'_>, account: &Name) -> Result<Vec<(u32, Identity)>> {
    let sql = "SELECT device, held FROM inbox WHERE account = ? AND held IS NOT NULL
               GROUP BY device, held ORDER BY max(seq)";
    let decode = |(device, held): (u32, Vec<u8>)| {
        Ok((device, Identity::from_bytes(&held).map_err(StoreError::damaged)?))
    };
    tx.rows(sql, (account.as_str(),))?.into_iter().map(decode).collect()
}

/// Hands out and confirms the held messages that `roster` vouches for.
pub(crate) fn release(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    let account = roster.account();
    for (device, identity) in identities(tx, account)? {
        let held = (account.as_str(), device, identity.as_bytes());
        match Standing::of(Some(roster), device, identity.fingerprint()) {
            Standing::Trusted => {
                let sql = "UPDATE inbox SET held = NULL
                           WHERE account = ? AND device = ? AND held = ? RETURNING id, sent_at";
                for (id, sent_at) in tx.rows::<(String, _)>(sql, held)? {
                    owe_receipt(tx, &account.device(device), &id, sent_at)?;
                }
            }
            Standing::Removed => {
                tx.run("DELETE FROM inbox WHERE account = ? AND device = ? AND held = ?", held)?;
            }
            Standing::Unknown => {}
        }
    }
    Ok(())
}

/// Drops held messages as if they had never come, so that a later copy is not taken for a
/// duplicate and confirmed.
pub(crate) fn drop_all(tx: &Tx<'_>, account: &Name) -> Result<()> {
    let sql = "DELETE FROM inbox WHERE account = ? AND held IS NOT NULL RETURNING message";
    for message in tx.column::<Vec<u8>>(sql, (account.as_str(),))? {
        tx.run("DELETE FROM seen WHERE message = ?", (message,))?;
    }
    Ok(())
}
