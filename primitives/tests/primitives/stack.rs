//! What the C libraries leave on the stack.
#![cfg(target_os = "linux")]

use std::hint::black_box;
use std::os::unix::fs::FileExt;

use kwaay_primitives::signature::Scheme;

const DEPTH: usize = 512 << 10;

/// Fills the stack below the caller, and gives the address of the deep end.
#[inline(never)]
fn paint<const LEN: usize>(byte: u8) -> u64 {
    black_box(&[black_box(byte); LEN]).as_ptr() as u64
}

/// The stack below the caller after `work`, but for the first 2 KiB, where Rust's own frames are.
fn stack_after<T>(work: impl FnOnce() -> T) -> (T, Vec<u8>) {
    let memory = std::fs::File::open("/proc/self/mem").unwrap();
    let mut stack = vec![0; DEPTH - 2048];
    let deep_end = paint::<DEPTH>(0);
    let result = work();
    memory.read_exact_at(&mut stack, deep_end).unwrap();
    (result, stack)
}

/// More than the return addresses of the wipe itself.
fn is_littered(stack: &[u8]) -> bool {
    stack.iter().filter(|&&byte| byte != 0).count() > 256
}

#[test]
fn key_generation_and_signing_leave_nothing_on_the_stack() {
    let (_, stack) = stack_after(|| paint::<4096>(7));
    assert!(is_littered(&stack), "the search must find what is there");

    let lattice = |scheme: &&Scheme| !scheme.name().starts_with("SPHINCS");
    for scheme in Scheme::all().iter().filter(lattice) {
        let ((key, _), stack) = stack_after(|| scheme.generate());
        assert!(!is_littered(&stack), "after making a key of {scheme:?}");
        let (_, stack) = stack_after(|| key.sign(b"message"));
        assert!(!is_littered(&stack), "after signing with {scheme:?}");
    }
}
