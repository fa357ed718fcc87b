//! Prints a test vector, for people who write another implementation:
//! `cargo run -p kwaay-sparrow --example sparrow_vector -- RECEIVER_SEED SENDER_SEED`.

#[path = "../../split-kem/harness/vector.rs"]
mod harness;

fn main() -> std::process::ExitCode {
    harness::main::<kwaay_sparrow::Sparrow>()
}

#[test]
fn prints_the_published_vector() {
    harness::check::<kwaay_sparrow::Sparrow>(include_str!("../tests/vectors.json"));
}
