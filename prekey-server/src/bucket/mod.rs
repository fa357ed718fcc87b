//! Storage for the chunks of files outside the database.

mod objects;
#[cfg(feature = "s3")]
mod s3;

pub use objects::Bucket;
