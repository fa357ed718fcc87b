use std::fmt;
use std::str::FromStr;

const MAX_LEN: usize = 64;

/// An account name: 1 to 64 of `a-z 0-9 . _ - @ +`, starting with a letter, a digit or `+`.
/// Parsing folds upper case and drops surrounding spaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

/// Why some text is not a name, an address or a code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// It is empty or too long.
    #[error("a name has 1 to {MAX_LEN} characters")]
    Length,
    /// It has a character outside the alphabet.
    #[error("a name cannot contain {0:?}; use a-z, 0-9 and . _ - @ +")]
    Character(char),
    /// It starts with punctuation.
    #[error("a name cannot start with {0:?}; start with a letter, a digit or +")]
    Start(char),
    /// An address lacks its device number.
    #[error("an address is a name, a slash and a device number, such as bob/1")]
    Address,
    /// A link code is mistyped.
    #[error("a link code has 32 characters from 0-9 and a-f; copy it from the new device")]
    LinkCode,
}

impl Name {
    /// The folded name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address of one of its devices.
    pub fn device(&self, device: u32) -> Address {
        Address { account: self.clone(), device }
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let text = text.trim();
        if let Some(bad) =
            text.chars().find(|&c| !c.is_ascii_alphanumeric() && !"._-@+".contains(c))
        {
            return Err(NameError::Character(bad));
        }
        match text.chars().next().filter(|_| text.len() <= MAX_LEN) {
            None => Err(NameError::Length),
            Some(first @ ('.' | '_' | '-' | '@')) => Err(NameError::Start(first)),
            Some(_) => Ok(Self(text.to_ascii_lowercase())),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A device of an account. Its text, such as `bob/1`, is its address in the handshake.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// The account.
    pub account: Name,
    /// The device's number, which the account never uses again.
    pub device: u32,
}

impl FromStr for Address {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let (account, device) = text.trim().split_once('/').ok_or(NameError::Address)?;
        Ok(Self { account: account.parse()?, device: device.parse().or(Err(NameError::Address))? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.account, self.device)
    }
}
