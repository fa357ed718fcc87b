//! Which proxy leads to the server, and the tunnel through it.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};
use std::{env, fmt};

use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tower_service::Service;
use url::Url;

use super::socket::{self, Meter, Stream};
use super::tls::Tls;
use super::url::{Scheme, is_loopback};
use super::{ServerUrl, Setting, SettingsError};

const SOCKS_PORT: u16 = 1080;

/// It is displayed without its password.
pub(super) struct Proxy {
    intercept: Intercept,
    /// For an `https://` proxy.
    tls: Tls,
}

impl Proxy {
    /// The app's proxy, or else the environment's. One that cannot be used is an error, since a
    /// direct connection would give away what the user wants to hide.
    pub fn choose(server: &ServerUrl, given: Option<&str>) -> Result<Option<Self>, SettingsError> {
        let is_plain = server.scheme == Scheme::Http;
        let (source, text, exempt) = match given.filter(|text| !text.trim().is_empty()) {
            Some(text) => ("the proxy", text.to_owned(), String::new()),
            // The server is on this machine, and a proxy could carry the token off it in the clear.
            None if is_plain => return Ok(None),
            None => match variable(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]) {
                Some((name, text)) => {
                    (name, text, variable(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1)
                }
                None => return Ok(None),
            },
        };
        // The text is never shown, as a mistyped password can be anywhere in it.
        let refuse = |why: &str| SettingsError::new(Setting::Proxy, format!("{source} {why}"));
        let example = "is not an address such as http://proxy.example.com:3128, https://... or \
                       socks5h://user:password@127.0.0.1:1080";
        let url = parse(&text).ok_or_else(|| refuse(example))?;
        if is_plain && !url.host_str().is_some_and(is_loopback) {
            return Err(refuse(
                "would get this device's token in the clear; use an https:// server",
            ));
        }
        let matcher = Matcher::builder().all(url.as_str()).no(exempt).build_strict();
        // The matcher knows no `kemtls://`.
        let target = format!("https://{}", server.host()).parse();
        let (matcher, target) = matcher.ok().zip(target.ok()).ok_or_else(|| refuse(example))?;
        Ok(matcher.intercept(&target).map(|intercept| Self { intercept, tls: Tls::default() }))
    }

    /// A stream to the host and port of `server`. The proxy looks the host's name up.
    pub async fn tunnel(&self, server: &Uri, meter: &Meter) -> Result<Stream, String> {
        let uri = self.intercept.uri();
        let mut stream = socket::open(uri, meter).await?;
        if uri.scheme_str() == Some("https") {
            let secured = self.tls.secure(uri.host().unwrap_or_default(), stream).await;
            stream = secured.map_err(|error| error.text)?;
        }
        let opened = Opened(Some(stream));
        let tunnel = if matches!(uri.scheme_str(), Some("http" | "https")) {
            let mut tunnel = Tunnel::new(uri.clone(), opened);
            if let Some(credentials) = self.intercept.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.call(server.clone()).await.map_err(|error| error.to_string())
        } else {
            let mut socks = SocksV5::new(uri.clone(), opened);
            if let Some((user, password)) = self.intercept.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(server.clone()).await.map_err(|error| error.to_string())
        };
        tunnel.map(TokioIo::into_inner)
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.intercept.uri().to_string().trim_end_matches('/'))
    }
}

/// The name and value of the first of these variables that is not blank.
fn variable(names: &[&'static str]) -> Option<(&'static str, String)> {
    let read = |&name| Some((name, env::var_os(name)?.to_string_lossy().into_owned()));
    names.iter().filter_map(read).find(|(_, value)| !value.trim().is_empty())
}

/// A proxy's address in normal form. As for curl, one without a scheme is `http://`.
fn parse(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    match url.scheme() {
        "http" | "https" => {}
        "socks5" | "socks5h" => url.set_port(url.port().or(Some(SOCKS_PORT))).ok()?,
        _ => return None,
    }
    // Anything after the port may be the rest of a password with a `/`, `?` or `#` in it.
    matches!(&url[url::Position::BeforePath..], "" | "/").then_some(url)
}

/// Hands an open stream to hyper-util's tunnels, which expect something that opens one.
struct Opened(Option<Stream>);

impl Service<Uri> for Opened {
    type Response = TokioIo<Stream>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(Ok(TokioIo::new(self.0.take().expect("a tunnel is called once"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(typed: &str) -> Result<Option<Proxy>, SettingsError> {
        Proxy::choose(&"kemtls://example.com:1".parse().unwrap(), Some(typed))
    }

    #[test]
    fn addresses_as_people_type_them_are_shown_without_passwords() {
        for (typed, shown) in [
            (" Proxy.Example.com:3128/\r\n", "http://proxy.example.com:3128"),
            ("SOCKS5H://me:secret@localhost", "socks5h://localhost:1080"),
            ("me:top@secret@[::1]:8", "http://[::1]:8"),
            ("HTTPS://me:top secret@example.com", "https://example.com"),
        ] {
            assert_eq!(choose(typed).unwrap().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn malformed_addresses_are_refused_and_not_repeated() {
        for typed in
            ["ftp://me:secret@a", "me:1/secret@a", "me:#secret@a", "http://me:secret", "http://"]
        {
            let text = choose(typed).err().unwrap().text;
            assert!(text.contains("is not an address") && !text.contains("secret"), "{typed}");
        }
    }
}
