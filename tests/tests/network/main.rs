//! The default transport, against servers, fronts and proxies that each test starts on loopback.

#![allow(clippy::unwrap_used, clippy::panic)]

mod certificates;
mod connections;
mod environment;
mod fronts;
mod patience;
mod proxies;
mod relay;
mod support;
