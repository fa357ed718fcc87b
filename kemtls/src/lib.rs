//! KEMTLS and KEMTLS-PDK: TLS 1.3's handshake with KEMs in place of signatures. The code is
//! unaudited, and its wire format is its own.
//!
//! An [`Authority`] issues [`Credentials`]. A [`Connector`] and an [`Acceptor`] turn any tokio
//! stream into a [`Stream`]. A client that passes the server's certificate back in gets the
//! shorter PDK handshake.
//!
//! ```
//! use std::time::SystemTime;
//! use kwaay_kemtls::*;
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let validity = Validity::days_from(SystemTime::now(), 90)?;
//! let authority = Authority::generate("Example", Scheme::ml_dsa_65(), validity)?;
//! let credentials = authority.issue_server(&["example.org"], Kem::default(), validity)?;
//! let acceptor = Acceptor::new(ServerConfig::new(credentials));
//! let connector = Connector::new(ClientConfig::new(authority.roots()));
//!
//! let mut known = None;
//! for mode in [Mode::Kemtls, Mode::Pdk] {
//!     let (near, far) = tokio::io::duplex(4096);
//!     let (mut client, mut server) = tokio::try_join!(
//!         connector.connect("example.org", known.as_ref(), near),
//!         acceptor.accept(far),
//!     )?;
//!     assert_eq!(client.info().mode, mode);
//!     known = client.info().peer_certificate.clone();
//!
//!     client.write_all(b"hello").await?;
//!     client.shutdown().await?;
//!     let mut text = String::new();
//!     server.read_to_string(&mut text).await?;
//!     assert_eq!(text, "hello");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Below the stream, [`Connection`] is the same protocol without I/O or a clock. Below that,
//! [`Handshake`] is the state machine without records.

mod config;
mod connection;
mod error;
mod handshake;
mod kem;
mod pki;
mod record;
mod schedule;
mod stream;

#[cfg(test)]
mod tests;

pub use config::{ClientConfig, DEFAULT_MAX_MESSAGE_LEN, ServerConfig};
pub use connection::Connection;
pub use error::{Alert, CertificateError, Error, SetupError};
pub use handshake::{Event, Handshake, Info, Mode, Stage};
pub use kem::{Kem, PublicKey, SecretKey, SharedSecret};
pub use kwaay_primitives::kem::Kem as PostQuantumKem;
pub use kwaay_primitives::signature::Scheme;
pub use pki::{Authority, Certificate, Credentials, Roots, Validity};
pub use schedule::TrafficSecret;
pub use stream::{Acceptor, Connector, DEFAULT_HANDSHAKE_TIMEOUT, Stream};
