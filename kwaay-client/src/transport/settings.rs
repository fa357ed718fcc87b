//! What leads a device to its server, and how the store keeps it.

use zeroize::Zeroizing;

use super::url::{Scheme, ServerUrl};
use crate::error::{Error, Result};
use crate::store::{Sealed, Tx};
use crate::{DEFAULT_SERVER, StoreError};

/// The settings that the app gave. For the others, the stored ones hold.
#[derive(Clone, Default)]
pub(crate) struct Given {
    pub server: Option<String>,
    pub authority: Option<Vec<u8>>,
    pub client_key: Option<Zeroizing<Vec<u8>>>,
}

/// All that a transport is made from.
pub(crate) struct Settings {
    pub(super) url: ServerUrl,
    pub(super) authority: Option<Vec<u8>>,
    #[cfg_attr(not(feature = "kemtls"), expect(dead_code))]
    pub(super) client_key: Option<Zeroizing<Vec<u8>>>,
}

impl Given {
    /// The same, with the stored settings in the gaps. A stored client key waits unused while the
    /// server is not a KEMTLS one.
    pub fn or_stored(self, tx: &Tx<'_>) -> Result<Self> {
        let sql = "SELECT coalesce(?, server), coalesce(?, authority) FROM device";
        let row = tx.row(sql, (self.server, self.authority))?;
        let (server, authority) = row.ok_or(StoreError::damaged("no device"))?;
        let mut all = Self { server, authority, client_key: self.client_key };
        if all.client_key.is_none() && all.url()?.scheme == Scheme::Kemtls {
            all.client_key = stored_client_key(tx)?;
        }
        Ok(all)
    }

    pub fn remember(self, tx: &mut Tx<'_>) -> Result<()> {
        if let Some(key) = &self.client_key
            && stored_client_key(tx).ok().flatten().as_ref() != Some(key)
        {
            let sealed = tx.seal(Sealed::ClientKey, key);
            tx.run("REPLACE INTO client_key VALUES (1, ?)", (sealed,))?;
        }
        let all = self.or_stored(tx)?;
        let sql = "UPDATE device SET server = ?1, authority = ?2
                   WHERE (server, authority) IS NOT (?1, ?2)";
        tx.run(sql, (all.url()?.to_string(), all.authority)).map(drop)
    }

    pub fn url(&self) -> Result<ServerUrl> {
        self.server.as_deref().unwrap_or(DEFAULT_SERVER).parse()
    }

    pub fn settings(self) -> Result<Settings> {
        let url = self.url()?;
        if self.client_key.is_some() && url.scheme != Scheme::Kemtls {
            let why = format!("a client key is for a kemtls:// server, and this one is {url}");
            return Err(Error::Settings(why));
        }
        Ok(Settings { url, authority: self.authority, client_key: self.client_key })
    }
}

fn stored_client_key(tx: &Tx<'_>) -> Result<Option<Zeroizing<Vec<u8>>>> {
    let row: Option<(Vec<u8>,)> = tx.row("SELECT pem FROM client_key", ())?;
    row.map(|(sealed,)| tx.unseal(Sealed::ClientKey, &sealed)).transpose()
}
