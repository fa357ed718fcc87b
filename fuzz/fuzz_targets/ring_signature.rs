//! See [`kwaay_fuzz::ring_signature`].

#![no_main]

use kwaay_fuzz::ring_signature::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
