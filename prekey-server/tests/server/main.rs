//! The server's tests. Run them as `scripts/with-postgres cargo test -p kwaay-server`.
#![allow(clippy::unwrap_used, clippy::panic)]

/// Runs each named `async fn(Backend)` on both databases.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_both!(@ sqlite, Sqlite, $($test)*);
        on_both!(@ postgres, Postgres, $($test)*);
    };
    (@ $module:ident, $backend:ident, $($test:ident)*) => {
        mod $module {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::support::Backend::$backend).await;
            })*
        }
    };
}

mod abuse;
mod access;
mod accounts;
mod bans;
mod bucket;
mod cluster;
mod connecting;
mod disk;
mod files;
mod hosting;
mod mailbox;
mod migrations;
mod operator;
mod outages;
mod parcels;
mod pieces;
mod prekeys;
mod proxies;
mod rosters;
mod standing;
mod steady;
mod support;
mod sweeping;
