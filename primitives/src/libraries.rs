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

/// # Safety
///
/// `text` must point to a C string that lives for ever.
pub(crate) unsafe fn literal(text: *const c_char) -> &'static str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().expect("names in the C libraries are ASCII")
}
