use std::time::{Duration, SystemTime};

use super::time;
use crate::calls::{delete_invites, invite_hash};
use crate::db::params;
use crate::error::Error;
use crate::service::Service;

/// How many bytes of a code's hash are its id.
const ID_LEN: usize = 6;

/// An invite that can still be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Invite {
    /// Names it for [`Service::revoke_invite`]. It is not the code, which the server does not keep.
    pub id: String,
    /// How many more accounts it can register.
    pub uses: u64,
    /// When it stops working.
    pub expires: SystemTime,
}

impl Service {
    /// Makes a code with which `uses` accounts can register within `lifetime`. Only its hash is
    /// stored.
    pub async fn invite(&self, uses: u32, lifetime: Duration) -> Result<String, Error> {
        let code = rand::random::<[[u8; 4]; 4]>().map(hex::encode).join("-");
        let expires = self.0.now().saturating_add_unsigned(lifetime.as_secs());
        let invite = params![&invite_hash(&code), uses, expires];
        self.0.db.write(|sql| async move { sql.insert("invites", vec![invite]).await }).await?;
        Ok(code)
    }

    /// The invites that can still be used, the first to expire first.
    pub async fn invites(&self) -> Result<Vec<Invite>, Error> {
        let select = "SELECT hash, uses, expires FROM invites WHERE uses > 0 AND expires > $1
            ORDER BY expires, hash";
        let rows = self.0.db.read().all(select, params![self.0.now()]).await?;
        let invite = |(hash, uses, expires): (Vec<u8>, i64, i64)| Invite {
            id: id(&hash),
            uses: uses as u64,
            expires: time(expires),
        };
        Ok(rows.into_iter().map(invite).collect())
    }

    /// Withdraws the invite with this code or id, and returns whether there was one. Accounts that
    /// it has registered stay.
    pub async fn revoke_invite(&self, code_or_id: &str) -> Result<bool, Error> {
        let id = hex::decode(code_or_id.trim()).ok().filter(|id| id.len() == ID_LEN);
        let start = id.unwrap_or_else(|| invite_hash(code_or_id).into());
        let with = params![&*start, [&start[..], &[0xff; 32]].concat(), self.0.now()];
        let revoked = self.0.db.write(|sql| async move {
            let select =
                "SELECT hash FROM invites WHERE hash BETWEEN $1 AND $2 AND uses > 0 AND expires > $3";
            delete_invites(&sql, sql.all(select, with).await?).await
        });
        Ok(!revoked.await?.is_empty())
    }
}

pub(super) fn id(hash: &[u8]) -> String {
    hex::encode(&hash[..ID_LEN.min(hash.len())])
}
