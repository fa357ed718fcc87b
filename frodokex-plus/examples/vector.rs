//! Prints a test vector, for people who write another implementation:
//! `cargo run -p frodokex-plus --example vector -- RECEIVER_SEED SENDER_SEED`.

use std::process::ExitCode;

use frodokex_plus::{ReceiverSecret, SenderSecret};
use serde_json::{Value, json};

fn main() -> ExitCode {
    let arguments = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned());
    match vector(&arguments.collect::<Vec<_>>()) {
        Ok(vector) => {
            println!("{vector:#}");
            ExitCode::SUCCESS
        }
        Err(message) => {
            eprintln!("{message}");
            ExitCode::from(2)
        }
    }
}

fn vector(arguments: &[impl AsRef<str>]) -> Result<Value, String> {
    let [receiver, sender] = arguments else {
        return Err("usage: vector RECEIVER_SEED SENDER_SEED (64 hex digits each)".into());
    };
    let (_, receiver) =
        ReceiverSecret::from_seeds(&[seed("receiver", receiver.as_ref())?]).remove(0);
    let (secret, sender) = SenderSecret::from_seeds(&[seed("sender", sender.as_ref())?]).remove(0);
    let (key, ciphertext) = secret.encapsulate(&receiver);
    Ok(json!({
        "receiver_fingerprint": hex::encode(receiver.fingerprint()),
        "sender_fingerprint": hex::encode(sender.fingerprint()),
        "ciphertext": hex::encode(ciphertext.as_bytes()),
        "shared_key": hex::encode(key.as_bytes()),
    }))
}

fn seed(side: &str, text: &str) -> Result<[u8; 32], String> {
    hex::FromHex::from_hex(text.trim())
        .map_err(|error| format!("the {side} seed must be 64 hex digits: {error}"))
}

#[test]
fn prints_the_published_vector_however_the_seeds_are_typed() {
    let file: Value = serde_json::from_str(include_str!("../tests/vectors.json")).unwrap();
    let expected = &file["vectors"][0];
    let [receiver, sender] =
        ["receiver_seed", "sender_seed"].map(|name| expected[name].as_str().unwrap());
    let found = vector(&[receiver.to_uppercase(), format!(" {sender}\r\n")]).unwrap();
    for name in ["receiver_fingerprint", "sender_fingerprint", "ciphertext", "shared_key"] {
        assert_eq!(found[name], expected[name]);
    }
    assert!(vector(&[receiver]).unwrap_err().starts_with("usage"));
    assert!(vector(&[receiver, "00"]).unwrap_err().contains("sender seed"));
}
