use zeroize::Zeroizing;

use super::DEFAULT_SERVER;
use crate::SettingsError;
use crate::store::StoredRoute;
use crate::transport::{Route, ServerUrl};

/// The settings that the app gave. For the others, the stored ones hold.
#[derive(Clone, Default)]
pub(super) struct Given {
    pub server: Option<String>,
    pub authority: Option<Vec<u8>>,
    pub client_key: Option<Zeroizing<Vec<u8>>>,
    pub proxy: Option<String>,
}

impl Given {
    /// A stored client key waits unused while the server is not a KEMTLS one.
    pub fn or_stored(&self, stored: Option<&StoredRoute>) -> Result<Route, SettingsError> {
        let server = self.server.as_ref().or(stored.and_then(|stored| stored.server.as_ref()));
        let url: ServerUrl = server.map_or(DEFAULT_SERVER, String::as_str).parse()?;
        Ok(Route {
            server: url.to_string(),
            authority: self
                .authority
                .clone()
                .or(stored.and_then(|stored| stored.authority.clone())),
            client_key: self.client_key.clone().or(stored
                .filter(|_| url.is_kemtls())
                .and_then(|stored| stored.client_key.clone())),
            proxy: self.proxy.clone(),
        })
    }
}

pub(super) fn is_stored(route: &Route, stored: &StoredRoute) -> bool {
    stored.server.as_ref() == Some(&route.server)
        && stored.authority == route.authority
        && (route.client_key.is_none() || stored.client_key == route.client_key)
}
