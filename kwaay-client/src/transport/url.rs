use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use http::Uri;
use url::Url;

use super::{Setting, SettingsError};

/// A server's address, perhaps with a path under which an app has mounted it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ServerUrl {
    pub(super) scheme: Scheme,
    /// With no slash at its end.
    text: String,
    url: Url,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    Http,
    Https,
    Kemtls,
}

impl ServerUrl {
    pub fn is_kemtls(&self) -> bool {
        self.scheme == Scheme::Kemtls
    }

    pub(super) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// The address of the call `name`.
    pub(super) fn call(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/v1/{name}", self.url.path().trim_end_matches('/')));
        url
    }
}

impl FromStr for ServerUrl {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let refuse = |why: &str| {
            SettingsError::new(Setting::Server, format!("the server address {text:?} {why}"))
        };
        let example = "is not a URL such as https://keys.example.com or http://127.0.0.1:8470";
        let uri: Uri = text.trim().parse().map_err(|_| refuse(example))?;
        let (name, authority) = uri.scheme_str().zip(uri.authority()).ok_or(refuse(example))?;
        let host = authority.host();
        let is_host_and_port = authority.as_str() == host || authority.port_u16().is_some();
        if host.is_empty()
            || !is_host_and_port
            || authority.as_str().contains('@')
            || uri.query().is_some()
        {
            return Err(refuse(example));
        }
        let name = name.to_ascii_lowercase();
        let scheme = match name.as_str() {
            "https" => Scheme::Https,
            "kemtls" if authority.port().is_some() => Scheme::Kemtls,
            "kemtls" => return Err(refuse("needs a port, as in kemtls://keys.example.com:8471")),
            "http" if is_loopback(host) => Scheme::Http,
            "http" => {
                return Err(refuse("would send this device's token in the clear; use https://"));
            }
            _ => return Err(refuse(example)),
        };
        let (authority, path) = (authority.as_str().to_ascii_lowercase(), uri.path());
        let text = format!("{name}://{authority}{}", path.trim_end_matches('/'));
        Ok(Self { scheme, url: text.parse().map_err(|_| refuse(example))?, text })
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_as_people_type_them() {
        for (typed, clean) in [
            (" HTTP://LocalHost:8470/\r\n", "http://localhost:8470"),
            ("KEMTLS://Example.com:8471/", "kemtls://example.com:8471"),
            ("http://[::1]:1//", "http://[::1]:1"),
            ("https://Keys.Example.com/Mount/", "https://keys.example.com/Mount"),
        ] {
            assert_eq!(typed.parse::<ServerUrl>().unwrap().to_string(), clean);
        }
    }

    #[test]
    fn unsafe_and_malformed_addresses_are_refused() {
        for (typed, cause) in [
            ("http://example.com", "in the clear"),
            ("http://127.0.0.1.example.com", "in the clear"),
            ("http://127.0.0.1@example.com", "not a URL"),
            ("kemtls://example.com", "needs a port"),
            ("127.0.0.1:8470", "not a URL"),
            ("htp://127.0.0.1", "not a URL"),
            ("http://127.0.0.1:99999", "not a URL"),
            ("https://example.com/?a", "not a URL"),
            ("", "not a URL"),
        ] {
            assert!(typed.parse::<ServerUrl>().unwrap_err().to_string().contains(cause), "{typed}");
        }
    }
}
