//! Finding the device's folder and its key.

use std::env;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kwaay_client::{Builder, Client, Error, KeyKind, MAX_BODY, StoreError, StoreKey, Threads};

use crate::args::{DeviceArgs, NewDevice};
use crate::{input, notices};

const PASSPHRASE: &str = "KWAAY_PASSPHRASE";
const NEW_PASSPHRASE: &str = "KWAAY_NEW_PASSPHRASE";

impl DeviceArgs {
    /// The settings for `init` and `link`.
    pub fn create(&self, new: &NewDevice) -> Result<Builder> {
        let key = match self.given_key()? {
            Some(key) => key,
            None if self.passphrase => ask_twice(PASSPHRASE)?,
            None => StoreKey::KeyFile,
        };
        let mut builder = self.builder(key)?.suite(new.suite);
        if let Some(pool) = new.prekeys {
            builder = builder.prekeys(pool);
        }
        if let Some(label) = &new.label {
            builder = builder.label(label);
        }
        Ok(builder)
    }

    pub async fn open(&self) -> Result<Client> {
        let key = self.given_key()?.unwrap_or(StoreKey::KeyFile);
        match self.builder(key)?.open().await {
            Err(Error::Store(StoreError::OtherKind { expected: KeyKind::Passphrase, .. }))
                if self.passphrase || stdin().is_terminal() =>
            {
                let key = StoreKey::Passphrase(ask("Passphrase: ", PASSPHRASE)?);
                Ok(self.builder(key)?.open().await?)
            }
            result => Ok(result?),
        }
    }

    fn given_key(&self) -> Result<Option<StoreKey>> {
        given(self.passphrase_file.as_deref(), PASSPHRASE)
    }

    fn builder(&self, key: StoreKey) -> Result<Builder> {
        let mut builder =
            Client::builder(self.folder()?, key).threads(Threads::All).on_delay(notices::delays());
        if let Some(url) = &self.server {
            builder = builder.server(url);
        }
        if let Some(url) = self.proxy.as_ref().filter(|url| !url.trim().is_empty()) {
            builder = builder.proxy(url);
        }
        if let Some(path) = &self.ca {
            builder = builder.authority(read_setting(path)?);
        }
        if let Some(path) = &self.client_key {
            builder = builder.client_key(read_setting(path)?);
        }
        Ok(builder)
    }

    fn folder(&self) -> Result<PathBuf> {
        let default = || Some(env::home_dir()?.join(".kwaay"));
        self.home.clone().or_else(default).context("there is no home folder; give --home DIR")
    }
}

/// The passphrase that `kwaay passphrase` sets.
pub fn new_passphrase(file: Option<&Path>) -> Result<StoreKey> {
    given(file, NEW_PASSPHRASE)?.map_or_else(|| ask_twice(NEW_PASSPHRASE), Ok)
}

/// The passphrase in a file, or else in a variable.
fn given(file: Option<&Path>, variable: &str) -> Result<Option<StoreKey>> {
    let passphrase = match (file, env::var(variable)) {
        (Some(path), _) => {
            let text = String::from_utf8(read_setting(path)?).ok();
            let text = text.with_context(|| format!("save {} as UTF-8", path.display()))?;
            text.lines().next().unwrap_or_default().to_owned()
        }
        (None, Err(env::VarError::NotPresent)) => return Ok(None),
        (None, passphrase) => {
            passphrase.ok().with_context(|| format!("{variable} is not UTF-8"))?
        }
    };
    // An editor may have added a byte order mark and a line end.
    let passphrase = passphrase.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    Ok(Some(StoreKey::Passphrase(passphrase.into())))
}

fn read_setting(path: &Path) -> Result<Vec<u8>> {
    let content = input::file(path)?;
    ensure!(
        content.len() <= MAX_BODY,
        "{} is over 1 MiB, so it is no passphrase or certificate; check the path",
        path.display()
    );
    Ok(content)
}

fn ask_twice(variable: &str) -> Result<StoreKey> {
    let passphrase = ask("New passphrase: ", variable)?;
    ensure!(ask("Once more: ", variable)? == passphrase, "the passphrases differ; try again");
    Ok(StoreKey::Passphrase(passphrase))
}

fn ask(prompt: &str, variable: &str) -> Result<String> {
    rpassword::prompt_password(prompt)
        .with_context(|| format!("cannot ask for the passphrase; set {variable}"))
}
