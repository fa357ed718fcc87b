//! `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;

use crate::environment::call_with;
use crate::support::*;

const CREDENTIALS: &str = "me:top@secret";

/// Speaks HTTP's CONNECT and SOCKS 5 on one port, wants [`CREDENTIALS`], and connects to loopback.
struct Proxy {
    address: SocketAddr,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    async fn new(tls: Option<tokio_rustls::TlsAcceptor>) -> Self {
        let targets = Arc::new(Mutex::new(Vec::new()));
        let log = targets.clone();
        let address = listen(move |tcp| {
            let (log, tls) = (log.clone(), tls.clone());
            async move {
                match tls {
                    Some(tls) => serve(tls.accept(tcp).await.ok()?, &log).await,
                    None => serve(tcp, &log).await,
                }
            }
        });
        Self { address: address.await, targets }
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{CREDENTIALS}@{}", self.address)
    }

    fn take_targets(&self) -> Vec<String> {
        std::mem::take(&mut self.targets.lock())
    }
}

async fn serve(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    log: &Mutex<Vec<String>>,
) -> Option<()> {
    let is_socks = client.read_u8().await.ok()? == 5;
    let target = if is_socks { socks(&mut client).await } else { http(&mut client).await }?;
    let port = target.rsplit(':').next()?.parse().ok()?;
    log.lock().push(target);
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    copy_bidirectional(&mut client, &mut server).await.ok().map(drop)
}

async fn http(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Option<String> {
    let head = read_head(client).await?;
    let expected = format!("Basic {}", BASE64_STANDARD.encode(CREDENTIALS));
    let admitted = header(&head, "proxy-authorization") == Some(&expected);
    let status = if admitted { 200 } else { 407 };
    client.write_all(format!("HTTP/1.1 {status} \r\n\r\n").as_bytes()).await.ok()?;
    head.split(' ').nth(1).filter(|_| admitted).map(String::from)
}

/// RFC 1928 and RFC 1929, for a target that is given by name.
async fn socks(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Option<String> {
    async fn field(client: &mut (impl AsyncRead + Unpin), skip: usize) -> Option<String> {
        client.read_exact(&mut vec![0; skip]).await.ok()?;
        let mut bytes = vec![0; client.read_u8().await.ok()?.into()];
        client.read_exact(&mut bytes).await.ok()?;
        String::from_utf8(bytes).ok()
    }
    field(client, 0).await?;
    client.write_all(&[5, 2]).await.ok()?;
    let given = format!("{}:{}", field(client, 1).await?, field(client, 0).await?);
    client.write_all(&[1, u8::from(given != CREDENTIALS)]).await.ok()?;
    let target = format!("{}:{}", field(client, 4).await?, client.read_u16().await.ok()?);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.ok().map(|()| target)
}

#[tokio::test]
async fn tls_and_kemtls_go_through_the_proxy_which_gets_the_name() {
    let (site, proxy) = (Site::new().await, Proxy::new(None).await);
    for (url, authority) in site.secured() {
        for (variable, scheme) in [
            ("HTTPS_PROXY", "http"),
            ("ALL_PROXY", "socks5h"),
            ("https_proxy", "SOCKS5"),
            ("all_proxy", "http"),
        ] {
            let outcome = call_with(&[(variable, &proxy.url(scheme))], url, Some(&authority)).await;
            assert_eq!(outcome, "reached", "{url} {variable}");
            assert_eq!(proxy.take_targets(), [url.split_once("://").unwrap().1]);
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_proxy_itself_may_speak_tls() {
    let (site, certified) = (Site::new().await, Certified::new("proxy"));
    let tls = certified.acceptor(speaking(&rustls::version::TLS13).with_no_client_auth());
    let (proxy, roots) = (Proxy::new(Some(tls)).await, site.folder.path().join("roots"));
    std::fs::write(&roots, &certified.authority).unwrap();
    let variables =
        [("HTTPS_PROXY", &*proxy.url("https")), ("SSL_CERT_FILE", roots.to_str().unwrap())];
    for (url, authority) in site.secured() {
        assert_eq!(call_with(&variables, url, Some(&authority)).await, "reached");
        assert_eq!(proxy.take_targets().len(), 1);
    }
}

#[tokio::test]
async fn no_proxy_exempts_only_what_it_lists() {
    let (site, proxy) = (Site::new().await, Proxy::new(None).await);
    for (url, authority) in site.secured() {
        for (list, tunnels) in [("example.com, LocalHost", 0), ("*", 0), ("example.com", 1)] {
            let variables =
                [("HTTPS_PROXY", ""), ("ALL_PROXY", &proxy.url("http")), ("NO_PROXY", list)];
            assert_eq!(call_with(&variables, url, Some(&authority)).await, "reached");
            assert_eq!(proxy.take_targets().len(), tunnels, "{url} {list}");
        }
    }
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_fails_the_call_and_keeps_its_password() {
    let (site, proxy, (closed, _held)) = (Site::new().await, Proxy::new(None).await, closed_port());
    for (url, authority) in site.secured() {
        for (value, expected) in [
            (format!("http://me:secret@{closed}"), "Proxy: "),
            (format!("socks5h://me:secret@{closed}"), "Proxy: "),
            (format!("http://me:wrong-secret@{}", proxy.address), "Proxy: "),
            (format!("socks5h://me:wrong-secret@{}", proxy.address), "Proxy: "),
            (proxy.url("gopher"), "Setting::Proxy: ALL_PROXY "),
        ] {
            let outcome = call_with(&[("ALL_PROXY", &value)], url, Some(&authority)).await;
            assert!(outcome.starts_with(expected) && !outcome.contains("secret"), "{outcome}");
        }
    }
}

#[tokio::test]
async fn a_token_in_plain_text_goes_to_no_proxy_of_the_environments() {
    let (site, proxy) = (Site::new().await, Proxy::new(None).await);
    let url = proxy.url("http");
    let variables = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &*url));
    assert_eq!(call_with(&variables, &format!("http://{}", site.http), None).await, "reached");
    assert!(proxy.take_targets().is_empty());
}
