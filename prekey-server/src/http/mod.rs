//! HTTP around the service.

mod api;
mod framing;
#[cfg(feature = "kemtls")]
mod kemtls;
mod quota;
mod reload;
mod server;
mod tls;
mod wake;

pub use api::{Api, Applicant};
#[cfg(feature = "kemtls")]
pub use kemtls::Kemtls;
pub use server::{Acceptor, Server, Stream};
pub use tls::Tls;
pub use wake::WakeUrl;
