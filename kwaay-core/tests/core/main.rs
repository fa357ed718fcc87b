//! The core through its public interface, in every suite.
#![cfg(test)]

mod batch;
mod decoding;
mod handshake;
mod names;
mod prekey;
mod ratchet;
mod roster;
mod secrets;
mod spec;
mod support;
mod turns;
