//! The crate as its users see it. The vectors are checked beside the kernels.

mod batches;
mod encodings;
mod stack;

use rand::SeedableRng;
use rand::rngs::StdRng;

fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}
