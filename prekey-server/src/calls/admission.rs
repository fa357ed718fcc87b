//! Who may make an account: invites and bans.

use kwaay_core::{Identity, Name};
use kwaay_proto::Code;

use crate::db::{Sql, params};
use crate::error::{Error, Fault, Outcome};
use crate::state::{DOMAIN, State};

/// Refuses a banned name or identity. The account's row must be locked, if there is one.
pub(super) async fn check_bans(sql: &Sql, account: &Name, identity: &Identity) -> Outcome<()> {
    let select = "SELECT EXISTS (SELECT 1 FROM bans WHERE name = $1),
        EXISTS (SELECT 1 FROM banned_identities WHERE fingerprint = $2)";
    match sql.one(select, params![account, identity.fingerprint()]).await? {
        (true, _) => {
            let why = format!("the server's operator has banned the name {account}");
            Err(Fault::new(Code::NameTaken, why))
        }
        (_, true) => Err(Fault::invalid("the server's operator has banned this device")),
        (false, false) => Ok(()),
    }
}

/// Takes one use of an invite. While it has more, the server remembers who had it, for a ban.
pub(super) async fn use_invite(state: &State, sql: &Sql, code: &str, by: &Name) -> Outcome<()> {
    let update = "UPDATE invites SET uses = uses - 1 WHERE hash = $1 AND uses > 0 AND expires > $2
        RETURNING uses";
    let why = match code.trim() {
        "" => "this server needs an invite code to register; ask its operator for one",
        _ => "the invite code is wrong, used up or expired; ask the server's operator for another",
    };
    let hash = invite_hash(code);
    match sql.maybe::<(i64,)>(update, params![&hash, state.now()]).await? {
        None => return Err(Fault::new(Code::InviteRequired, why)),
        Some((0,)) => _ = delete_invites(sql, vec![(hash.into(),)]).await?,
        Some(_) => {
            let insert = "INSERT INTO invitees VALUES ($1, $2) ON CONFLICT DO NOTHING";
            sql.run(insert, params![&hash, state.alias(by)]).await?;
        }
    }
    Ok(())
}

/// Deletes invites with the record of who had them, and returns their hashes.
pub(crate) async fn delete_invites(
    sql: &Sql,
    hashes: Vec<(Vec<u8>,)>,
) -> Result<Vec<Vec<u8>>, Error> {
    let rows: Vec<_> = hashes.into_iter().map(|(hash,)| params![hash]).collect();
    let delete = "DELETE FROM invites WHERE hash IN ({rows}) RETURNING hash";
    let deleted: Vec<(Vec<u8>,)> = sql.each(delete, params![], rows.clone()).await?;
    sql.each::<()>("DELETE FROM invitees WHERE invite IN ({rows})", params![], rows).await?;
    Ok(deleted.into_iter().map(|(hash,)| hash).collect())
}

/// What is stored of an invite code. Case, spaces and dashes do not count.
pub(crate) fn invite_hash(code: &str) -> [u8; 32] {
    let code = code.replace(|c: char| c == '-' || c.is_whitespace(), "").to_ascii_lowercase();
    DOMAIN.digest("invite", &[code.as_bytes()])
}
