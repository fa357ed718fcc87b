//! What leads a device to its server, and how the store keeps it.

use zeroize::Zeroizing;

use crate::error::Result;
use crate::store::{Sealed, Tx};
use crate::transport::{Route, ServerUrl};
use crate::{DEFAULT_SERVER, StoreError};

/// The settings that the app gave. For the others, the stored ones hold.
#[derive(Clone, Default)]
pub(crate) struct Given {
    pub server: Option<String>,
    pub authority: Option<Vec<u8>>,
    pub client_key: Option<Zeroizing<Vec<u8>>>,
}

impl Given {
    /// The same, with the stored settings in the gaps. A stored client key waits unused while the
    /// server is not a KEMTLS one.
    pub fn or_stored(self, tx: &Tx<'_>) -> Result<Self> {
        let sql = "SELECT coalesce(?, server), coalesce(?, authority) FROM device";
        let row = tx.row(sql, (self.server, self.authority))?;
        let (server, authority) = row.ok_or(StoreError::damaged("no device"))?;
        let mut all = Self { server, authority, client_key: self.client_key };
        if all.client_key.is_none() && all.url()?.is_kemtls() {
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
        Ok(self.server.as_deref().unwrap_or(DEFAULT_SERVER).parse()?)
    }

    pub fn route(self) -> Route {
        let server = self.server.unwrap_or_else(|| DEFAULT_SERVER.into());
        Route { server, authority: self.authority, client_key: self.client_key, proxy: None }
    }
}

fn stored_client_key(tx: &Tx<'_>) -> Result<Option<Zeroizing<Vec<u8>>>> {
    let row: Option<(Vec<u8>,)> = tx.row("SELECT pem FROM client_key", ())?;
    row.map(|(sealed,)| tx.unseal(Sealed::ClientKey, &sealed)).transpose()
}
