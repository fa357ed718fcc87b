//! See [`kwaay_fuzz::stored_state`].

#![no_main]

use kwaay_fuzz::stored_state::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
