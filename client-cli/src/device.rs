//! Finding the device's folder and its key.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use kwaay_client::{Builder, Client, Error, StoreError, StoreKey, Threads};

use crate::args::{DeviceArgs, NewDevice};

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
            Err(Error::Store(StoreError::OtherKind { expected, .. }))
                if expected == "passphrase" =>
            {
                ensure!(
                    self.passphrase || stdin().is_terminal(),
                    "this store has a passphrase; set KWAAY_PASSPHRASE or give --passphrase-file"
                );
                Ok(self.builder(StoreKey::Passphrase(ask("Passphrase: ")?))?.open().await?)
            }
            Err(Error::Store(StoreError::Missing(folder))) => {
                bail!("there is no device in {}; run `kwaay init NAME` first", folder.display())
            }
            result => Ok(result?),
        }
    }

    fn given_key(&self) -> Result<Option<StoreKey>> {
        let passphrase = match (&self.passphrase_file, env::var("KWAAY_PASSPHRASE")) {
            (Some(path), _) => {
                let text = fs::read_to_string(path).with_context(|| cannot_read(path))?;
                text.lines().next().unwrap_or_default().to_owned()
            }
            (None, Err(env::VarError::NotPresent)) => return Ok(None),
            (None, passphrase) => passphrase.ok().context("KWAAY_PASSPHRASE is not UTF-8")?,
        };
        Ok(Some(StoreKey::Passphrase(passphrase)))
    }

    fn builder(&self, key: StoreKey) -> Result<Builder> {
        let mut builder = Client::builder(self.folder()?, key).threads(Threads::All);
        if let Some(url) = &self.server {
            builder = builder.server(url);
        }
        if let Some(path) = &self.ca {
            builder = builder.authority(fs::read(path).with_context(|| cannot_read(path))?);
        }
        Ok(builder)
    }

    fn folder(&self) -> Result<PathBuf> {
        let default = || Some(env::home_dir()?.join(".kwaay"));
        self.home.clone().or_else(default).context("there is no home folder; give --home DIR")
    }
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn ask(prompt: &str) -> Result<String> {
    rpassword::prompt_password(prompt)
        .context("cannot ask for the passphrase; set KWAAY_PASSPHRASE")
}
