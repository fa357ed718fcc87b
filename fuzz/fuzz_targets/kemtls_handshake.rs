//! See [`kwaay_fuzz::kemtls_handshake`].

#![no_main]

use kwaay_fuzz::kemtls_handshake::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
