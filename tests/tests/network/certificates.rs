//! Authorities, client keys and versions of TLS.

use kwaay_client::{Client, Error, NetworkFault, StoreKey, connect};
use kwaay_kemtls::Kem;
use rustls::version::{TLS12, TLS13};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// The URL of a front that ends TLS before the site.
async fn front(site: &Site, tls: TlsAcceptor) -> String {
    let server = site.http;
    let address = listen(move |tcp| {
        let handshake = tls.accept(tcp);
        async move {
            let (mut client, mut server) = (handshake.await?, TcpStream::connect(server).await?);
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        }
    });
    format!("https://{}", address.await)
}

#[tokio::test]
async fn a_front_may_speak_only_tls_1_2() {
    let (site, certified) = (Site::new().await, Certified::new("front"));
    let url = front(&site, certified.acceptor(speaking(&TLS12).with_no_client_auth())).await;
    assert_reached(status(&connect(&url, Some(certified.authority.as_bytes())).unwrap()).await);
}

#[tokio::test]
async fn byte_order_marks_and_crlf_hide_no_authority() {
    let site = Site::new().await;
    let others = [Certified::new("other").authority, kemtls_authority("other").certificate_pem()];
    for ((url, ours), other) in site.secured().into_iter().zip(others) {
        let (ours, other) = (marked(&ours), marked(&other));
        for pem in [ours.clone(), format!("{ours}{other}"), format!("{other}{ours}")] {
            assert_reached(status(&connect(url, Some(pem.as_bytes())).unwrap()).await);
        }
        let error = status(&connect(url, Some(other.as_bytes())).unwrap()).await.unwrap_err();
        assert_eq!(error.fault, NetworkFault::Certificate, "{error}");
    }
}

#[tokio::test]
async fn a_client_key_is_missed_and_may_have_a_byte_order_mark() {
    let site = Site::new().await;
    let authority = site.kemtls_authority.certificate_pem();
    let without = connect(&site.mutual, Some(authority.as_bytes())).unwrap();
    assert_eq!(status(&without).await.unwrap_err().fault, NetworkFault::ClientKey);

    let key = site.kemtls_authority.issue_client("bob", Kem::default(), validity()).unwrap();
    let builder = Client::builder(site.folder.path().join("bob"), StoreKey::KeyFile);
    let builder =
        builder.server(&site.mutual).authority(authority).client_key(marked(&key.to_pem()));
    // There is no such account, and only a server that was reached can say so.
    let error = builder.join("nobody").await.unwrap_err();
    assert!(matches!(error, Error::UnknownAccount(_) | Error::Refused(_)), "{error}");
}

#[tokio::test]
async fn a_tls_front_that_wants_a_client_certificate_is_named() {
    let (site, certified) = (Site::new().await, Certified::new("front"));
    let (config, mut roots) = (speaking(&TLS13), rustls::RootCertStore::empty());
    roots.add(certified.certificate.der().clone()).unwrap();
    let provider = config.crypto_provider().clone();
    let verifier =
        rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    let tls = certified.acceptor(config.with_client_cert_verifier(verifier.build().unwrap()));
    let transport = connect(&front(&site, tls).await, Some(certified.authority.as_bytes()));
    assert_eq!(status(&transport.unwrap()).await.unwrap_err().fault, NetworkFault::ClientKey);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_systems_authorities_are_needed_only_for_a_call_over_tls() {
    use crate::environment::call_with;

    let site = Site::new().await;
    let file = site.folder.path().join("roots");
    let variables = [("SSL_CERT_FILE", file.to_str().unwrap())];
    assert_eq!(call_with(&variables, &format!("http://{}", site.http), None).await, "reached");
    let outcome = call_with(&variables, &site.https, None).await;
    assert!(outcome.starts_with("Certificate: ") && outcome.contains("no authority"), "{outcome}");

    std::fs::write(&file, &site.tls_authority).unwrap();
    assert_eq!(call_with(&variables, &site.https, None).await, "reached");
    let other = Certified::new("other").authority;
    assert!(call_with(&variables, &site.https, Some(&other)).await.starts_with("Certificate: "));
}
