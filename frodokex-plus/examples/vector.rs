//! Prints a test vector, for people who write another implementation:
//! `cargo run -p frodokex-plus --example vector -- RECEIVER_SEED SENDER_SEED`.

#[path = "../../split-kem/harness/vector.rs"]
mod harness;

fn main() -> std::process::ExitCode {
    harness::main::<frodokex_plus::FrodoKexPlus>()
}

#[test]
fn prints_the_published_vector() {
    harness::check::<frodokex_plus::FrodoKexPlus>(include_str!("../tests/vectors.json"));
}
