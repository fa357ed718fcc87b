//! HTTP around the service.

mod api;
mod framing;
mod quota;
mod server;
mod tls;
mod wake;

pub use api::{Api, Applicant};
pub use server::{Acceptor, Server, Stream};
pub use tls::Tls;
pub use wake::WakeUrl;
