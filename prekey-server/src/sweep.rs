use std::collections::BTreeSet;

use futures_util::future::try_join_all;

use crate::calls::{collect_body, delete_device, lock_device, remove_letters, remove_prekeys};
use crate::db::{Sql, params};
use crate::{Error, Service, files};

/// The most expired rows that one statement looks for, so that calls never wait long for a sweep.
const STEP: usize = 512;

/// How many devices are swept at once. On SQLite they share a commit.
const AT_ONCE: usize = 8;

/// What has expired: rows at or before these moments.
#[derive(Clone, Copy)]
struct Cutoff {
    now: i64,
    micros: i64,
    posted: i64,
}

impl Service {
    /// Deletes all that has expired, and the bodies that no mailbox needs any more. Call it about
    /// once a minute, as [`Server`](crate::Server) does. Several processes may sweep at once.
    pub async fn sweep(&self) -> Result<(), Error> {
        let state = &*self.0;
        let (now, micros) = (state.now(), state.micros());
        let age = state.options.limits.mailbox_age.as_secs().try_into().unwrap_or(i64::MAX);
        let cutoff = Cutoff { now, micros, posted: now - age };
        state.requests.sweep(micros);
        state.registrations.sweep(micros);

        let expired = [
            ("SELECT id FROM devices WHERE joining_until > 0", "joining_until", now),
            ("SELECT device FROM letters WHERE device > 0", "posted", cutoff.posted),
            ("SELECT device FROM letters WHERE expires > 0", "expires", now),
            ("SELECT device FROM pieces WHERE device > 0", "expires", now),
            ("SELECT device FROM removals WHERE device > 0", "expires", now),
            ("SELECT device FROM batches WHERE device > 0", "expires", now),
            ("SELECT device FROM seals WHERE device > 0", "expires", now),
        ];
        for &(select, time, moment) in &expired {
            let select = format!("{select} AND {time} <= $1 ORDER BY {time} LIMIT $2");
            loop {
                let found = state.db.read().all(select.clone(), params![moment, STEP]).await?;
                let devices = Vec::from_iter(BTreeSet::<(i64,)>::from_iter(found));
                if devices.is_empty() {
                    break;
                }
                for some in devices.chunks(AT_ONCE) {
                    let mut sweeps = Vec::new();
                    for &(device,) in some {
                        sweeps.push(state.db.write(move |sql| sweep_device(sql, device, cutoff)));
                    }
                    try_join_all(sweeps).await?;
                }
            }
        }
        self.sweep_bodies().await?;
        state.db.write(move |sql| sweep_small_tables(sql, cutoff)).await?;

        let select = "SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM shares WHERE alias = 0";
        let (bytes,) = state.db.read().one(select, params![]).await?;
        state.metrics.mailbox_bytes.set(bytes);
        // Last, since a bucket can be down.
        files::sweep(state, now).await
    }

    /// Passes once over the bodies that some mailbox has let go of.
    async fn sweep_bodies(&self) -> Result<(), Error> {
        let select = "SELECT DISTINCT body FROM body_counts WHERE letters < 0 AND body > $1
            ORDER BY body LIMIT $2";
        let (db, mut after) = (&self.0.db, 0i64);
        loop {
            let found: Vec<(i64,)> = db.read().all(select, params![after, AT_ONCE]).await?;
            let Some(&(last,)) = found.last() else { return Ok(()) };
            after = last;
            let mut sweeps = Vec::new();
            for (body,) in found {
                sweeps.push(db.write(move |sql| async move { collect_body(&sql, body).await }));
            }
            try_join_all(sweeps).await?;
        }
    }
}

async fn sweep_device(sql: Sql, device: i64, cutoff: Cutoff) -> Result<(), Error> {
    let Cutoff { now, posted, .. } = cutoff;
    let seqs = |rows: Vec<(i64,)>| rows.into_iter().map(|(seq,)| seq).collect();
    lock_device(&sql, device).await?;
    let select = "SELECT 1 FROM devices WHERE id = $1 AND joining_until BETWEEN 1 AND $2";
    if let Some(()) = sql.maybe(select, params![device, now]).await? {
        return delete_device(&sql, device).await;
    }
    let select = "SELECT seq FROM letters
        WHERE device = $1 AND (posted <= $2 OR expires BETWEEN 1 AND $3) LIMIT $4";
    let letters = sql.all(select, params![device, posted, now, STEP]).await?;
    remove_letters(&sql, device, seqs(letters)).await?;
    let select = "SELECT seq FROM prekeys WHERE device = $1 AND expires <= $2";
    remove_prekeys(&sql, device, seqs(sql.all(select, params![device, now]).await?)).await?;
    for table in &["batches", "seals", "pieces", "removals"] {
        let delete = format!("DELETE FROM {table} WHERE device = $1 AND expires <= $2");
        sql.run(delete, params![device, now]).await?;
    }
    Ok(())
}

/// A full bucket is the same as none, so these rows need no device's lock.
async fn sweep_small_tables(sql: Sql, cutoff: Cutoff) -> Result<(), Error> {
    sql.run("DELETE FROM invites WHERE uses = 0 OR expires <= $1", params![cutoff.now]).await?;
    sql.run("DELETE FROM allowances WHERE full_at <= $1", params![cutoff.micros]).await
}
