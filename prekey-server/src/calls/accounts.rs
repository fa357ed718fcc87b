//! Changes to an account's roster.

use kwaay_core::{Identity, Roster};
use kwaay_proto::{self as proto, Code, Done, Removal};

use super::caller::Caller;
use super::refusals::{not_linked, refusable};
use super::removal::{Aftermath, Member, Notice, delete_account, lock_members};
use super::roster::{lock_roster, refuse_change, store_parts};
use crate::db::{Sql, params};
use crate::error::{Fault, Outcome};

impl Caller {
    pub(super) async fn joining(self, call: proto::Joining) -> Outcome<proto::Device> {
        let select = "SELECT number, encoded FROM devices JOIN identities ON device = id
            WHERE account = $1 AND joining_until > $2 AND substr(fingerprint, 1, 16) = $3";
        let with = params![&self.address.account, self.state.now(), &call.code];
        let found = self.read().maybe(select, with).await?;
        let (number, identity): (i64, Vec<u8>) = found.ok_or_else(unknown_link_code)?;
        Ok(proto::Device { number: number as u32, identity: identity.into() })
    }

    pub(super) async fn link(self, call: proto::Link) -> Outcome<Done> {
        let statement =
            call.statement.ok_or_else(|| Fault::invalid("the link has no statement"))?;
        let linked =
            self.write(move |me, sql| async move { me.append(&sql, statement, call.replay).await });
        linked.await?.finish(&self.state).await;
        Ok(Done {})
    }

    async fn append(
        &self,
        sql: &Sql,
        statement: proto::Statement,
        replay: bool,
    ) -> Outcome<Aftermath> {
        let account = &self.address.account;
        let (mut roster, members) = self.lock_account(sql).await?;
        // A repeated link still admits its device, which may have come back only after a replay.
        let repeated = roster.as_proto().statements.contains(&statement);
        if !repeated {
            roster.append(&statement).map_err(refuse_change)?;
            let update = "UPDATE accounts SET statements = $2, roster = $3 WHERE name = $1";
            sql.run(update, params![account, roster.statements(), roster.export()]).await?;
            store_parts(sql, &roster).await?;
        }

        let number = statement.device.unwrap_or_default().number;
        let (linked, mut aftermath) = (roster.identity(number), Aftermath::default());
        let changed = if let Some(fingerprint) = linked.map(Identity::fingerprint) {
            let admit = "UPDATE devices SET joining_until = 0
                WHERE account = $1 AND number = $2 AND fingerprint = $3 AND joining_until > $4
                RETURNING id";
            let with = params![account, number, fingerprint, self.state.now()];
            let admitted = sql.maybe(admit, with).await?;
            if admitted.is_none() && !replay && !repeated {
                return Err(unknown_link_code());
            }
            members.iter().find(|member| Some((member.id,)) == admitted)
        } else {
            members.iter().find(|member| member.active && member.address.device == number)
        };
        let Some(changed) = changed else { return Ok(aftermath) };
        if linked.is_none() {
            aftermath.remove(&self.state, sql, changed, Removal::Unlinked).await?;
        }
        let notice = Notice::new(&self.state, changed, linked.is_some());
        for other in &members {
            if other.active && other.id != self.id && other.id != changed.id {
                aftermath.tell(sql, other, &notice).await?;
            }
        }
        Ok(aftermath)
    }

    pub(super) async fn delete_account(self, _: proto::DeleteAccount) -> Outcome<Done> {
        let deleted = self.write(|me, sql| async move {
            me.lock_account(&sql).await?;
            Ok(delete_account(&me.state, &sql, &me.address.account, Removal::AccountDeleted)
                .await?)
        });
        deleted.await?.finish(&self.state).await;
        Ok(Done {})
    }

    async fn lock_account(&self, sql: &Sql) -> Outcome<(Roster, Vec<Member>)> {
        let roster = refusable(lock_roster(sql, &self.address.account).await)?;
        let members = lock_members(sql, &self.address.account).await?;
        // An account that is gone is, to its own device, an unknown token.
        self.lock(sql).await?;
        // That token may since have asked to join another account of this name.
        if !members.iter().any(|member| member.id == self.id && member.active) {
            return Err(not_linked());
        }
        Ok((roster.map_err(Fault::Refused)?, members))
    }
}

fn unknown_link_code() -> Fault {
    let why = "no device is waiting under this link code; check it, or ask to join again";
    Fault::new(Code::UnknownLinkCode, why)
}
