//! See [`kwaay_fuzz::server_request`].

#![no_main]

use kwaay_fuzz::server_request::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
