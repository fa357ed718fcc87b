//! See [`kwaay_fuzz::ratchet_message`].

#![no_main]

use kwaay_fuzz::ratchet_message::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
