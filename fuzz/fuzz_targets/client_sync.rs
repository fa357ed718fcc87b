//! See [`kwaay_fuzz::client_sync`].

#![no_main]

use kwaay_fuzz::client_sync::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
