//! Makes the fixtures of a new format version.

use std::path::PathBuf;

use clap::Parser;
use kwaay_tests::fixtures::Fixtures;

/// Write a transcript in each suite, KEMTLS files, device stores and a server database.
#[derive(Parser)]
struct Arguments {
    /// A folder that does not exist yet
    folder: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    Fixtures::make(&Arguments::parse().folder).await.map(drop)
}
