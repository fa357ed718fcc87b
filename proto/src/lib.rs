//! K-Waay's protobuf framing, and the calls of the prekey server.
//!
//! ```
//! use kwaay_proto::{Call, Lookup};
//! use prost::Message;
//!
//! let bytes = Lookup { account: "bob".into() }.encode_to_vec();
//! assert_eq!(Lookup::decode(&bytes[..])?.account, "bob");
//! assert_eq!(Lookup::NAME, "lookup");
//! # Ok::<(), prost::DecodeError>(())
//! ```

#[allow(missing_docs)] // The `.proto` files comment the fields that need it.
mod generated {
    include!(concat!(env!("OUT_DIR"), "/kwaay.v1.rs"));
}

pub use generated::*;

/// The `version` of an [`Envelope`].
pub const ENVELOPE_VERSION: u32 = 1;

/// The most bytes in the body of a [`Text`].
pub const MAX_BODY: usize = 1 << 20;

/// The most bytes in an encoded [`Envelope`]: the largest body, a handshake and all headers.
pub const MAX_ENVELOPE: usize = MAX_BODY + (48 << 10);

/// The most bytes of envelopes in one [`Post`] or [`Page`].
pub const MAX_PAGE_BYTES: usize = 2 << 20;

/// The most envelopes in one [`Post`] or [`Page`], and ids in one [`Acknowledge`], [`Retire`] or
/// [`Receipt`].
pub const MAX_PAGE_ITEMS: usize = 1024;

/// The largest pool of one-time prekeys. A server holds as many unless it is told otherwise.
pub const MAX_POOL: usize = 512;

/// The `Content-Type` of a [`Request`] and an [`Answer`].
pub const CONTENT_TYPE: &str = "application/x-protobuf";

/// A device's bearer token. Keep it out of logs.
pub type Token = [u8; 32];

/// The call named `name`, if there is one.
pub fn call_named(name: &str) -> Option<&'static str> {
    CALLS.iter().copied().find(|&call| call == name)
}

/// Whether an encoded message has more than `limit` fields. Ask before decoding it: two bytes on the
/// wire can be an element of eighty in memory. No request or answer has a repeated field further
/// down. Malformed bytes are left to the decoder, which stops where this does.
pub fn has_more_fields(mut bytes: &[u8], limit: usize) -> bool {
    use prost::encoding::{DecodeContext, decode_key, skip_field};

    let skip = || {
        let (tag, kind) = decode_key(&mut bytes).ok()?;
        skip_field(kind, tag, &mut bytes, DecodeContext::default()).ok()
    };
    std::iter::from_fn(skip).nth(limit).is_some()
}

/// A request to the prekey server.
pub trait Call: prost::Message + Default {
    /// The last part of its path, `/v1/NAME`.
    const NAME: &'static str;
    /// What an [`Answer`] to it holds.
    type Result: prost::Message + Default;
}

macro_rules! calls {
    ($($name:literal: $call:ident -> $result:ident,)*) => {
        $(impl Call for $call {
            const NAME: &'static str = $name;
            type Result = $result;
        })*

        /// The name of every call.
        pub const CALLS: &[&str] = &[$($name),*];
    };
}

calls! {
    "register": Register -> Done,
    "lookup": Lookup -> Roster,
    "joining": Joining -> Device,
    "link": Link -> Done,
    "upload": Upload -> Done,
    "sender-prekeys": SenderPrekeys -> Published,
    "claim": Claim -> Prekey,
    "post": Post -> Posted,
    "fetch": Fetch -> Page,
    "wait": Wait -> Waited,
    "acknowledge": Acknowledge -> Done,
    "seal": Seal -> Sealed,
    "status": Status -> Stock,
    "retire": Retire -> Done,
    "delete-account": DeleteAccount -> Done,
}
