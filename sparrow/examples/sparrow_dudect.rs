//! Looks for timing leaks by measurement:
//! `cargo run --release -p kwaay-sparrow --example sparrow_dudect -- [SECONDS_A_TEST]`.

#[path = "../../split-kem/harness/dudect.rs"]
mod harness;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    harness::main::<kwaay_sparrow::Sparrow>()
}
