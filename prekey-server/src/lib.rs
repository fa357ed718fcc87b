//! K-Waay's prekey server: a directory of identities, signed prekeys and mailboxes on SQLite or
//! PostgreSQL. It is trusted for availability only. This code is unaudited.
//!
//! A [`Service`] answers the calls of `kwaay-proto`. An [`Api`] makes an axum `Router` of it, which
//! can be part of another app. A [`Server`] serves that by itself, as `kwaay-server` does.
//!
//! ```
//! use kwaay_server::{Api, Options, Service};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let file = folder.path().join("kwaay.db");
//! let service = Service::open(file, Options::default()).await?;
//! let api = Api::new(service.clone()).admit(|applicant| async move {
//!     match applicant.request.headers.get("x-user") {
//!         Some(user) if user == applicant.account.as_str() => Ok(()),
//!         _ => Err("log in first".to_owned()),
//!     }
//! });
//! let app: axum::Router = axum::Router::new().nest("/kwaay", api.router());
//!
//! service.sweep().await?; // About once a minute.
//! service.close().await;
//! # Ok(())
//! # }
//! ```

mod bucket;
mod calls;
mod db;
mod error;
mod files;
mod health;
mod http;
mod limits;
mod metrics;
mod operator;
mod options;
mod pem;
mod rate;
mod service;
mod state;
mod sweep;
mod units;
mod waiters;

#[cfg(feature = "kemtls")]
pub use self::http::Kemtls;
pub use self::http::{Acceptor, Api, Applicant, Server, Stream, Tls, WakeUrl};
pub use bucket::Bucket;
pub use bytes::Bytes;
pub use db::Location;
pub use error::Error;
pub use kwaay_core::{Address, Name};
pub use kwaay_proto::{Answer, Token};
pub use limits::Limits;
pub use operator::{Account, Ban, Banned, Invite};
pub use options::{Clock, Options, Wake};
pub use rate::Rate;
pub use service::Service;
