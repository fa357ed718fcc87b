//! Finding the device's folder and its key.

use std::env;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kwaay_client::{Builder, Client, Error, KeyKind, MAX_BODY, StoreError, StoreKey, Threads};

use crate::args::{DeviceArgs, NewDevice};
use crate::input;

impl DeviceArgs {
    /// The settings for `init` and `link`.
    pub fn create(&self, new: &NewDevice) -> Result<Builder> {
        let key = match self.given_key()? {
            Some(key) => key,
            None if self.passphrase => {
                let passphrase = ask("New passphrase: ")?;
                ensure!(ask("Once more: ")? == passphrase, "the passphrases differ; try again");
                StoreKey::Passphrase(passphrase)
            }
            None => StoreKey::KeyFile,
        };
        Ok(self.builder(key)?.suite(new.suite).prekeys(new.prekeys))
    }

    pub async fn open(&self) -> Result<Client> {
        let key = self.given_key()?.unwrap_or(StoreKey::KeyFile);
        match self.builder(key)?.open().await {
            Err(Error::Store(StoreError::OtherKind { expected: KeyKind::Passphrase, .. }))
                if self.passphrase || stdin().is_terminal() =>
            {
                Ok(self.builder(StoreKey::Passphrase(ask("Passphrase: ")?))?.open().await?)
            }
            result => Ok(result?),
        }
    }

    fn given_key(&self) -> Result<Option<StoreKey>> {
        let passphrase = match (&self.passphrase_file, env::var("KWAAY_PASSPHRASE")) {
            (Some(path), _) => {
                let text = String::from_utf8(read_setting(path)?).ok();
                let text = text.with_context(|| format!("save {} as UTF-8", path.display()))?;
                text.lines().next().unwrap_or_default().to_owned()
            }
            (None, Err(env::VarError::NotPresent)) => return Ok(None),
            (None, passphrase) => passphrase.ok().context("KWAAY_PASSPHRASE is not UTF-8")?,
        };
        // An editor may have added a byte order mark and a line end.
        let passphrase = passphrase.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        Ok(Some(StoreKey::Passphrase(passphrase.into())))
    }

    fn builder(&self, key: StoreKey) -> Result<Builder> {
        let mut builder = Client::builder(self.folder()?, key).threads(Threads::All);
        if let Some(url) = &self.server {
            builder = builder.server(url);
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

fn read_setting(path: &Path) -> Result<Vec<u8>> {
    let content = input::file(path)?;
    ensure!(
        content.len() <= MAX_BODY,
        "{} is over 1 MiB, so it is no passphrase or certificate; check the path",
        path.display()
    );
    Ok(content)
}

fn ask(prompt: &str) -> Result<String> {
    rpassword::prompt_password(prompt)
        .context("cannot ask for the passphrase; set KWAAY_PASSPHRASE")
}
