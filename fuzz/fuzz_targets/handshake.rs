//! See [`kwaay_fuzz::handshake`].

#![no_main]

use kwaay_fuzz::handshake::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
