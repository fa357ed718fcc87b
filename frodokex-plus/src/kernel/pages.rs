//! Memory for a matrix. Faulting in its thousand small pages takes longer than computing it.
#![allow(unsafe_code)]

use kwaay_split_kem::wipe::Blank;

use crate::matrix::Row;
use crate::params::N;

/// n rows of zeros that are never freed.
pub(super) fn blank_rows() -> &'static mut [Row] {
    #[cfg(target_os = "linux")]
    if let Some(rows) = mapped_rows() {
        return rows;
    }
    vec![Row::BLANK; N].leak()
}

#[cfg(target_os = "linux")]
fn mapped_rows() -> Option<&'static mut [Row]> {
    const HUGE_PAGE: usize = 2 << 20;
    const LEN: usize = N * size_of::<Row>();
    const ACCESS: i32 = libc::PROT_READ | libc::PROT_WRITE;
    const FLAGS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

    // SAFETY: a new mapping, at an address that the system picks, disturbs no other memory.
    let map = unsafe { libc::mmap(std::ptr::null_mut(), LEN + HUGE_PAGE, ACCESS, FLAGS, -1, 0) };
    if map == libc::MAP_FAILED {
        return None;
    }
    // SAFETY: the mapping is all zeros, ours alone and never unmapped. `start` is aligned and has
    // `LEN` bytes of it ahead. No advice here changes the contents.
    unsafe {
        let start = map.byte_add(map.addr().wrapping_neg() % HUGE_PAGE);
        // A last huge page would be nearly empty. Advice that the system refuses costs only speed.
        libc::madvise(map, LEN + HUGE_PAGE, libc::MADV_NOHUGEPAGE);
        libc::madvise(start, LEN - LEN % HUGE_PAGE, libc::MADV_HUGEPAGE);
        libc::madvise(start, LEN, libc::MADV_POPULATE_WRITE);
        Some(std::slice::from_raw_parts_mut(start.cast(), N))
    }
}
