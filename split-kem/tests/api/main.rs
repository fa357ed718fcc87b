//! Both schemes as their users see them. The vectors are checked beside each one's kernels.
#![cfg(test)]

/// Makes a test of each generic function for each scheme.
macro_rules! for_each_scheme {
    ($($test:ident),* $(,)?) => {
        mod frodokex {
            $(#[test] fn $test() { super::$test::<frodokex_plus::FrodoKexPlus>() })*
        }
        mod sparrow {
            $(#[test] fn $test() { super::$test::<kwaay_sparrow::Sparrow>() })*
        }
    };
}

mod batches;
mod encodings;
mod stack;

use rand::SeedableRng;
use rand::rngs::StdRng;

fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}
