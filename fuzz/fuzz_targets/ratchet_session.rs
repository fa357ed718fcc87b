//! See [`kwaay_fuzz::ratchet_session`].

#![no_main]

use kwaay_fuzz::ratchet_session::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
