//! The body of each scheme's example that prints a test vector.

use std::process::ExitCode;

use kwaay_split_kem::{ReceiverSecret, Scheme, SenderSecret};
use serde_json::{Value, json};

pub fn main<S: Scheme>() -> ExitCode {
    let arguments = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned());
    match vector::<S>(&arguments.collect::<Vec<_>>()) {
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

fn vector<S: Scheme>(arguments: &[impl AsRef<str>]) -> Result<Value, String> {
    let [receiver, sender] = arguments else {
        let name = env!("CARGO_CRATE_NAME");
        return Err(format!("usage: {name} RECEIVER_SEED SENDER_SEED (64 hex digits each)"));
    };
    let (_, receiver) =
        ReceiverSecret::<S>::from_seeds(&[seed("receiver", receiver.as_ref())?]).remove(0);
    let (secret, sender) =
        SenderSecret::<S>::from_seeds(&[seed("sender", sender.as_ref())?]).remove(0);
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

/// The first vector of `file` is printed, however its seeds are typed.
#[cfg(test)]
pub fn check<S: Scheme>(file: &str) {
    let file: Value = serde_json::from_str(file).unwrap();
    let expected = &file["vectors"][0];
    let [receiver, sender] =
        ["receiver_seed", "sender_seed"].map(|name| expected[name].as_str().unwrap());
    let found = vector::<S>(&[receiver.to_uppercase(), format!(" {sender}\r\n")]).unwrap();
    for name in ["receiver_fingerprint", "sender_fingerprint", "ciphertext", "shared_key"] {
        assert_eq!(found[name], expected[name]);
    }
    assert!(vector::<S>(&[receiver]).unwrap_err().starts_with("usage"));
    assert!(vector::<S>(&[receiver, "00"]).unwrap_err().contains("sender seed"));
}
