//! Errors in the command line's own terms.

use std::io::ErrorKind;

use kwaay_client::{Code, Error, KeyKind, NetworkFault, Removed, Setting, StoreError};

use crate::text;

/// One line: what went wrong, and the command or flag that puts it right.
pub fn explain(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(known) = cause.downcast_ref() {
            // The library's errors hold their cause already.
            parts.push(advise(known));
            break;
        }
        parts.push(cause.to_string());
    }
    parts.join(": ")
}

fn advise(error: &Error) -> String {
    match error {
        Error::AlreadyRegistered(name) => format!(
            "this folder is already set up as {name}; use it as it is, or choose another with --home DIR"
        ),
        Error::NameTaken => "the name is taken on this server; choose another, or if the account \
                             is yours, add this device with `kwaay link NAME`"
            .into(),
        Error::UnknownDevice => "the server does not know this device; if the server has lost it, \
                                 run `kwaay init NAME` again in this folder, or if it was unlinked, \
                                 `kwaay link NAME` in a new one"
            .into(),
        Error::Removed(Removed::Unlinked) => format!("{error} (`kwaay link NAME --home DIR`)"),
        Error::Removed(Removed::AccountDeleted) => format!("{error} (`kwaay init NAME`)"),
        Error::WrongServer(_) => format!("{error} (--server URL)"),
        Error::NotAccepted(name) => format!("{error} (`kwaay verify {name} --accept`)"),
        Error::UnknownMessage(_) => format!("{error}; `kwaay status` lists those under way"),
        Error::NotLinked => "this device is not linked yet; run `kwaay link --approve CODE` on a \
                             device of the account"
            .into(),
        Error::SuiteMismatch { contact, ours, theirs } => format!(
            "{contact} uses the suite {} and this device {ours}; write from an account made \
             with `kwaay init NAME --suite {theirs}`", text::suite(*theirs)
        ),
        Error::Blocked(name) => format!("{name} is blocked; run `kwaay unblock {name}` first"),
        Error::OwnAccount => {
            "that is this device's own account; to be rid of a device, run `kwaay unlink NUMBER`"
                .into()
        }
        Error::PoolTooLarge => format!("{error}; give a smaller --prekeys"),
        Error::Unreachable(network) => match network.fault {
            NetworkFault::Certificate => with_flag(error, Setting::Authority),
            NetworkFault::ClientKey => with_flag(error, Setting::ClientKey),
            NetworkFault::Proxy => with_flag(error, Setting::Proxy),
            _ => error.to_string(),
        },
        Error::Settings(settings) => with_flag(error, settings.setting),
        Error::Refused(refusal) if refusal.code() == Code::InviteRequired => {
            format!("{error} (--invite CODE)")
        }
        Error::Store(StoreError::Missing(folder)) => format!(
            "there is no device in {}; run `kwaay init NAME` first, or give its folder with --home DIR",
            folder.display()
        ),
        Error::Store(StoreError::OtherKind { expected: KeyKind::Passphrase, .. }) => {
            "this folder has a passphrase; set KWAAY_PASSPHRASE or give --passphrase-file".into()
        }
        Error::Store(StoreError::OtherKind { expected: KeyKind::KeyFile, .. }) => {
            "this folder has a key file and no passphrase; unset KWAAY_PASSPHRASE, and leave out \
             --passphrase and --passphrase-file"
                .into()
        }
        Error::Store(StoreError::File { path, source })
            if path.ends_with("key") && source.kind() == ErrorKind::NotFound =>
        {
            format!("the key file {} is missing; put it back from a backup", path.display())
        }
        _ => error.to_string(),
    }
}

fn with_flag(error: &Error, setting: Setting) -> String {
    let flag = match setting {
        Setting::Server => "--server URL",
        Setting::Authority => "--ca FILE",
        Setting::ClientKey => "--client-key FILE",
        Setting::Proxy => "--proxy URL",
        _ => return error.to_string(),
    };
    format!("{error} ({flag})")
}

#[cfg(test)]
mod tests {
    use kwaay_client::NetworkError;

    use super::*;

    #[test]
    fn the_hint_follows_the_cause_whatever_the_words() {
        let advice = |fault, text| advise(&NetworkError::new(fault, text).into());
        assert_eq!(advice(NetworkFault::Certificate, "nein"), "nein (--ca FILE)");
        assert_eq!(advice(NetworkFault::Connect, "authority.example"), "authority.example");
    }
}
