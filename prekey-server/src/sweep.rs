use std::collections::BTreeSet;

use futures_util::future::try_join_all;

use crate::calls::{
    collect_body, delete_device, delete_invites, lock_device, remove_letters, remove_prekeys,
};
use crate::db::{Sql, params};
use crate::{Error, Service, files};

/// The most expired rows that one statement looks for, so that calls never wait long for a sweep.
const STEP: usize = 512;

/// How many devices are swept at once. On SQLite they share a commit.
const AT_ONCE: usize = 8;

/// How many mailboxes are added up for the metric.
const SAMPLE: i64 = 2048;

/// What has expired: rows at or before these moments.
#[derive(Clone, Copy)]
struct Cutoff {
    now: i64,
    posted: i64,
}

impl Service {
    /// Deletes all that has expired, and the bodies that no mailbox needs any more. Call it about
    /// once a minute in each process, as [`Server`](crate::Server) does. Only one of those that
    /// share a database does the deleting, and another takes over when it stops.
    pub async fn sweep(&self) -> Result<(), Error> {
        let state = &*self.0;
        state.requests.sweep(state.micros());
        state.registrations.sweep(state.micros());
        let swept = async {
            if state.db.take_sweep().await? {
                self.delete_expired().await?;
            }
            state.metrics.mailbox_bytes.set(mailbox_bytes(state.db.read()).await?);
            Ok(())
        };
        swept.await.inspect_err(|_| _ = state.metrics.failed_sweeps.inc())
    }

    async fn delete_expired(&self) -> Result<(), Error> {
        let state = &*self.0;
        let (now, micros) = (state.now(), state.micros());
        let age = state.options.limits.mailbox_age.as_secs().try_into().unwrap_or(i64::MAX);
        let cutoff = Cutoff { now, posted: now - age };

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
        self.sweep_allowances(micros).await?;
        self.sweep_invites(now).await?;
        // Last, since a bucket can be down.
        files::sweep(state, now).await
    }

    /// Passes once over the rate limits. Each is full again within minutes, so this reads few more
    /// than it deletes, and an index by time would slow every claim. A full bucket is the same as
    /// none, so no device's lock is needed.
    async fn sweep_allowances(&self, micros: i64) -> Result<(), Error> {
        let select = "SELECT DISTINCT device FROM allowances WHERE device > $1 AND full_at <= $2
            ORDER BY device LIMIT $3";
        let (db, mut after) = (&self.0.db, 0i64);
        loop {
            let found: Vec<(i64,)> =
                db.read().all(select, params![after, micros, STEP / 8]).await?;
            let Some(&(last,)) = found.last() else { return Ok(()) };
            after = last;
            db.write(move |sql| async move {
                for (device,) in found {
                    let delete = "DELETE FROM allowances WHERE device = $1 AND full_at <= $2";
                    sql.run(delete, params![device, micros]).await?;
                }
                Ok::<_, Error>(())
            })
            .await?;
        }
    }

    async fn sweep_invites(&self, now: i64) -> Result<(), Error> {
        let select = "SELECT hash FROM invites WHERE expires <= $1 ORDER BY expires LIMIT $2";
        while let found = self.0.db.read().all(select, params![now, STEP]).await?
            && !found.is_empty()
        {
            self.0.db.write(|sql| async move { delete_invites(&sql, found).await }).await?;
        }
        Ok(())
    }

    /// Passes once over the bodies that some mailbox has let go of.
    pub(crate) async fn sweep_bodies(&self) -> Result<(), Error> {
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
    let Cutoff { now, posted } = cutoff;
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

/// What waits in all mailboxes. Devices' ids are random, so those with the lowest stand for the rest.
async fn mailbox_bytes(sql: &Sql) -> Result<i64, Error> {
    let select =
        "SELECT count(*), CAST(COALESCE(sum(bytes), 0) AS BIGINT), COALESCE(max(device), 0)
        FROM (SELECT device, bytes FROM shares WHERE alias = 0 ORDER BY device LIMIT $1) AS sample";
    let (count, bytes, last): (i64, i64, i64) = sql.one(select, params![SAMPLE]).await?;
    Ok(if count < SAMPLE { bytes } else { (bytes as f64 * (i64::MAX as f64 / last as f64)) as i64 })
}
