//! Generates the prost types. protox parses the files, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["peer.proto", "server.proto"], ["proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(files)?)
}
