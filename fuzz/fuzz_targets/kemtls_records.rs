//! See [`kwaay_fuzz::kemtls_records`].

#![no_main]

use kwaay_fuzz::kemtls_records::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
