//! What leads a device to its server.

use std::path::Path;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::dial::{Dialer, Security};
use super::http::Http;
use super::proxy::Proxy;
use super::tls::Tls;
use super::url::Scheme;
use super::{ServerUrl, Setting, SettingsError, Transport};

/// All that a transport is made from.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Route {
    pub server: String,
    /// In PEM. Without it, an `https://` server's certificate must come from the system's.
    pub authority: Option<Vec<u8>>,
    /// A certificate and its secret key, in PEM.
    pub client_key: Option<Zeroizing<Vec<u8>>>,
    /// A URL, which may hold a password. Without it, the environment decides.
    pub proxy: Option<String>,
}

impl Route {
    /// Nothing is sent yet. A KEMTLS server's certificate is remembered in `folder`.
    #[cfg_attr(not(feature = "kemtls"), expect(unused_variables))]
    pub fn connect(&self, folder: Option<&Path>) -> Result<Arc<dyn Transport>, SettingsError> {
        let url: ServerUrl = self.server.parse()?;
        if self.client_key.is_some() && !url.is_kemtls() {
            let why = format!("a client key is for a kemtls:// server, and this one is {url}");
            return Err(SettingsError::new(Setting::ClientKey, why));
        }
        let security = match (url.scheme, &self.authority) {
            (Scheme::Http, _) => Security::None,
            (Scheme::Https, None) => Security::Tls(Tls::default()),
            (Scheme::Https, Some(pem)) => Security::Tls(Tls::trusting(pem).map_err(|why| {
                let why = format!("no authority to trust for {url}: {why}");
                SettingsError::new(Setting::Authority, why)
            })?),
            #[cfg(feature = "kemtls")]
            (Scheme::Kemtls, _) => {
                Security::Kemtls(super::kemtls::Kemtls::new(self, &url, folder)?.into())
            }
            #[cfg(not(feature = "kemtls"))]
            (Scheme::Kemtls, _) => {
                let why = format!("{url} needs the feature `kemtls`");
                return Err(SettingsError::new(Setting::Server, why));
            }
        };
        let proxy = Proxy::choose(&url, self.proxy.as_deref())?;
        Ok(Arc::new(Http::new(url, Dialer::new(proxy, security))))
    }
}

/// The transport that a client uses by default, for an app that wants to wrap it. Nothing is sent
/// yet. With an `authority`, in PEM, the server's certificate must come from it rather than from
/// the system's authorities. A `kemtls://` server needs one.
///
/// It uses the proxy in `HTTPS_PROXY` or else `ALL_PROXY`, unless `NO_PROXY` lists the server or
/// the server is at a loopback `http://` address.
pub fn connect(url: &str, authority: Option<&[u8]>) -> Result<Arc<dyn Transport>, crate::Error> {
    let route =
        Route { server: url.into(), authority: authority.map(Vec::from), ..Route::default() };
    Ok(route.connect(None)?)
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;
    use crate::NetworkFault;

    fn route(server: &str, proxy: &str) -> Route {
        Route { server: server.into(), proxy: Some(proxy.into()), ..Route::default() }
    }

    #[test]
    fn an_error_names_its_setting() {
        let server = |url: &str| Route { server: url.into(), ..Route::default() };
        let junk = || Some(b"junk".to_vec());
        let client_key = junk().map(Zeroizing::new);
        for (route, setting) in [
            (server("localhost"), Setting::Server),
            (Route { authority: junk(), ..server("https://localhost") }, Setting::Authority),
            (Route { client_key, ..server("https://localhost") }, Setting::ClientKey),
            (route("https://localhost", "ftp://localhost"), Setting::Proxy),
            (route("http://localhost", "http://proxy.invalid"), Setting::Proxy),
        ] {
            assert_eq!(route.connect(None).err().unwrap().setting, setting);
        }
    }

    #[tokio::test]
    async fn calls_go_to_the_apps_proxy() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = listener.local_addr().unwrap().to_string();
        let transport = route("https://localhost:8470", &proxy).connect(None).unwrap();
        let asked = async {
            let mut line = [0; 22];
            listener.accept().await.unwrap().0.read_exact(&mut line).await.unwrap();
            line
        };
        let (asked, outcome) =
            tokio::join!(asked, transport.attempt("status", &[0; 32], "".into()));
        assert_eq!(&asked, b"CONNECT localhost:8470");
        assert_eq!(outcome.unwrap_err().fault, NetworkFault::Proxy);
    }
}
