//! See [`kwaay_fuzz::split_kem`].

#![no_main]

use kwaay_fuzz::split_kem::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
