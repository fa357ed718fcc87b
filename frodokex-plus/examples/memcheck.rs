//! Runs every secret path under valgrind, for `scripts/check-constant-time`.

#[path = "../../split-kem/harness/memcheck.rs"]
mod harness;

fn main() -> harness::Result<()> {
    harness::main::<frodokex_plus::FrodoKexPlus>()
}
