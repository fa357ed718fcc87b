//! UniFFI moves a `Vec<u8>` one byte at a time, which takes longer than encrypting it.

use uniffi::{FfiConverter, MetadataBuffer, TypeId};

/// A `Vec<u8>` to every language, which crosses in one copy.
#[derive(PartialEq, Eq, Hash)]
pub struct Bytes(pub(crate) Vec<u8>);

#[expect(unsafe_code)]
// SAFETY: the type's id and its encoding are those of `Vec<u8>`: a big-endian `i32` and that many
// bytes, in a `RustBuffer`.
unsafe impl<UT> FfiConverter<UT> for Bytes {
    uniffi::ffi_converter_rust_buffer_lift_and_lower!(UT);

    const TYPE_ID_META: MetadataBuffer = <Vec<u8> as TypeId<UT>>::TYPE_ID_META;

    fn write(Self(bytes): Self, buffer: &mut Vec<u8>) {
        // Nothing that is handed out is much over 1 MiB.
        <i32 as FfiConverter<UT>>::write(bytes.len() as i32, buffer);
        buffer.extend_from_slice(&bytes);
    }

    fn try_read(buffer: &mut &[u8]) -> uniffi::Result<Self> {
        let length = usize::try_from(<i32 as FfiConverter<UT>>::try_read(buffer)?)?;
        uniffi::check_remaining(buffer, length)?;
        let (bytes, rest) = buffer.split_at(length);
        *buffer = rest;
        Ok(Self(bytes.to_vec()))
    }
}

uniffi::derive_ffi_traits!(blanket Bytes);
