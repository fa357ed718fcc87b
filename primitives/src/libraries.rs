//! Start-up and versions of the C libraries.

use std::ffi::{CStr, c_char};
use std::sync::Once;

/// Lets the libraries pick their code for this CPU. Every entry into C calls it first.
pub(crate) fn init() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        aws_lc_sys::init();
        // SAFETY: both functions take no arguments and may run at any time.
        let status = unsafe {
            oqs_sys::common::OQS_init();
            libsodium_sys::sodium_init()
        };
        assert!(status >= 0, "libsodium could not start");
    });
}

/// The version of the linked liboqs.
pub fn liboqs_version() -> &'static str {
    // SAFETY: the function returns a string literal.
    unsafe { literal(oqs_sys::common::OQS_version()) }
}

/// The version of the linked libsodium.
pub fn libsodium_version() -> &'static str {
    // SAFETY: the function returns a string literal.
    unsafe { literal(libsodium_sys::sodium_version_string()) }
}

/// The name and descriptor of each `wanted` algorithm of one kind that this liboqs was built with.
/// A descriptor is never freed, so call this once for each kind.
///
/// # Safety
///
/// The first three arguments must be liboqs's own for that kind.
pub(crate) unsafe fn algorithms<T: 'static>(
    count: u32,
    name_of: unsafe extern "C" fn(usize) -> *const c_char,
    new: unsafe extern "C" fn(*const c_char) -> *mut T,
    wanted: fn(&str) -> bool,
) -> impl Iterator<Item = (&'static str, &'static T)> {
    init();
    // SAFETY: the index is in range, names are literals, and `new` returns null for an algorithm
    // that is left out.
    (0..count as usize).filter_map(move |index| unsafe {
        let name = Some(literal(name_of(index))).filter(|name| wanted(name))?;
        Some((name, new(name_of(index)).as_ref()?))
    })
}

/// # Safety
///
/// `text` must point to a C string that lives for ever.
unsafe fn literal(text: *const c_char) -> &'static str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().expect("names in the C libraries are ASCII")
}
