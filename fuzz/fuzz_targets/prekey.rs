//! See [`kwaay_fuzz::prekey`].

#![no_main]

use kwaay_fuzz::prekey::{Input, run};

libfuzzer_sys::fuzz_target!(|input: Input| run(input));
