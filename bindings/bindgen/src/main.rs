//! Writes the Python, Kotlin or Swift side of `kwaay-ffi`.

fn main() {
    uniffi::uniffi_bindgen_main();
}
