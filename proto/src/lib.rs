//! K-Waay's protobuf framing, and the calls of the prekey server.
//!
//! ```
//! use kwaay_proto::{Call, Lookup};
//! use prost::Message;
//!
//! let bytes = Lookup { account: "bob".into(), ..Lookup::default() }.encode_to_vec();
//! assert_eq!(Lookup::decode(&bytes[..])?.account, "bob");
//! assert_eq!(Lookup::NAME, "lookup");
//! # Ok::<(), prost::DecodeError>(())
//! ```

#[allow(missing_docs)] // The `.proto` files comment the fields that need it.
mod generated {
    include!(concat!(env!("OUT_DIR"), "/kwaay.v1.rs"));
}

mod bounded;

pub use bounded::{Bounded, BoundsError, Shape};
pub use generated::*;
use kwaay_primitives::{Domain, aead};

const SERVER_DOMAIN: Domain = Domain::new("kwaay server v1");

/// The `protocol` of a [`Payload`].
pub const PROTOCOL: u32 = 2;

/// The `version` of an [`Envelope`].
pub const ENVELOPE_VERSION: u32 = 1;

/// The most bytes in the body of a [`Text`].
pub const MAX_BODY: usize = 1 << 20;

/// The most bytes in an encoded [`Envelope`]: the largest body, a handshake and all headers.
pub const MAX_ENVELOPE: usize = MAX_BODY + (48 << 10);

/// The most bytes in one of a [`Post`]'s bodies: the largest [`Text`] with all its members, padded.
pub const MAX_SHARED: usize = MAX_BODY + (256 << 10);

/// The most accounts that one message goes to.
pub const MAX_MEMBERS: usize = 1000;

/// The most bytes in an [`Attachment`].
pub const MAX_FILE: u64 = 1 << 30;

/// The bytes of plaintext in each chunk of a file but the last.
pub const CHUNK: usize = 512 << 10;

/// The most accounts in one [`Introduce`].
pub const MAX_WANTED: usize = 16;

/// The most bytes in an encoded [`Answer`].
pub const MAX_ANSWER: usize = 2 * MAX_PAGE_BYTES;

/// The length of each of a [`Request`]'s tags.
pub const TAG_LEN: usize = 8;

/// The most bytes of envelopes and bodies in one [`Post`] or [`Page`].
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

/// What a server stores in place of a token.
pub fn token_hash(token: &Token) -> [u8; 32] {
    SERVER_DOMAIN.digest("token", &[token])
}

/// A proof in a [`Recognise`] or its answer, which only who knows the token's hash can make.
pub fn recognition(side: &str, token_hash: &[u8; 32], nonce: &[u8]) -> [u8; 32] {
    *SERVER_DOMAIN.xof("recognition", &[side.as_bytes(), token_hash, nonce]).expose()
}

/// How many chunks a file of `length` bytes has. An empty one has one.
pub fn chunk_count(length: u64) -> u64 {
    length.div_ceil(CHUNK as u64).max(1)
}

/// The bytes of ciphertext in chunk `index` of a file of `length` bytes, if it has that chunk.
pub fn chunk_len(length: u64, index: u32) -> Option<usize> {
    let before = u64::from(index) * CHUNK as u64;
    (u64::from(index) < chunk_count(length))
        .then(|| (length - before).min(CHUNK as u64) as usize + aead::TAG_LEN)
}

/// A request to the prekey server.
pub trait Call: Bounded {
    /// The last part of its path, `/v1/NAME`.
    const NAME: &'static str;
    /// What an [`Answer`] to it holds.
    type Result: Bounded;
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
    "upload": Upload -> Stock,
    "sender-prekeys": SenderPrekeys -> Published,
    "claim": Claim -> Prekey,
    "post": Post -> Posted,
    "fetch": Fetch -> Page,
    "wait": Wait -> Waited,
    "acknowledge": Acknowledge -> Done,
    "seal": Seal -> Sealed,
    "status": Status -> Stock,
    "retire": Retire -> Stock,
    "delete-account": DeleteAccount -> Done,
    "holds": Holds -> Posted,
    "introduce": Introduce -> Introduced,
    "piece": Piece -> Held,
    "recognise": Recognise -> Recognised,
    "put-chunk": PutChunk -> Done,
    "chunks": Chunks -> ChunkList,
    "get-chunk": GetChunk -> Chunk,
    "drop-file": DropFile -> Done,
}
