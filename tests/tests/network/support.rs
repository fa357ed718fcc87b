use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_client::{Answer, Code, NetworkError, Token, Transport, connect};
use kwaay_kemtls::{Authority, Kem, Scheme, Validity};
use kwaay_server::{Acceptor, Api, Kemtls, Options, Server, Service, Tls};
use parking_lot::Mutex;
use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ConfigBuilder, ServerConfig, SupportedProtocolVersion, WantsVerifier};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub const TOKEN: Token = [0xab; 32];

/// The names in every server's certificate.
const NAMES: [&str; 2] = ["localhost", "127.0.0.1"];

/// Gives each connection to `serve`, until the test ends.
pub async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let (tcp, _) = listener.accept().await.unwrap();
            tokio::spawn(serve(tcp));
        }
    });
    address
}

/// A port that refuses connections, and that no other test gets while the socket is held.
pub fn closed_port() -> (SocketAddr, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

pub fn plain(address: SocketAddr) -> Arc<dyn Transport> {
    connect(&format!("http://{address}"), None).unwrap()
}

pub async fn status(transport: &Arc<dyn Transport>) -> Result<Answer, NetworkError> {
    transport.attempt("status", &TOKEN, "".into()).await
}

/// The real server knows no device here, and says so.
pub fn assert_reached(outcome: Result<Answer, NetworkError>) {
    assert_eq!(outcome.unwrap().refusal.unwrap().code(), Code::UnknownToken);
}

/// A request's line and headers, unless the client hangs up first.
pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?);
    }
    String::from_utf8(head).ok()
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// Reads a whole request, which must have a `Content-Length`, and gives its head.
pub async fn read_request(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let head = read_head(stream).await?;
    let mut body = vec![0; header(&head, "content-length")?.parse().unwrap()];
    stream.read_exact(&mut body).await.ok().map(|_| head)
}

/// `head` is the status and any further headers.
pub fn response(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub const OK: &str = "200 OK\r\ncontent-type: application/x-protobuf";

/// An answer as the server encodes it, with a result of `len` bytes.
pub fn encoded(len: usize) -> Vec<u8> {
    Answer { time: 1, result: vec![7; len].into(), ..Answer::default() }.encode_to_vec()
}

/// Answers each request as its head decides. An empty response hangs up.
pub struct Front {
    pub address: SocketAddr,
    pub heads: Arc<Mutex<Vec<String>>>,
}

impl Front {
    pub async fn new(respond: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let (respond, heads) = (Arc::new(respond), Arc::new(Mutex::new(Vec::new())));
        let log = heads.clone();
        let address = listen(move |mut tcp| {
            let (respond, log) = (respond.clone(), log.clone());
            async move {
                while let Some(head) = read_request(&mut tcp).await {
                    let response = respond(&head);
                    log.lock().push(head);
                    if response.is_empty() || tcp.write_all(&response).await.is_err() {
                        break;
                    }
                }
            }
        });
        Self { address: address.await, heads }
    }

    pub fn paths(&self) -> Vec<String> {
        self.heads.lock().iter().map(|head| head.split(' ').nth(1).unwrap().into()).collect()
    }
}

/// What comes of a call when the other side sends these bytes and hangs up.
pub async fn outcome_of(bytes: impl Into<Vec<u8>>) -> Result<Answer, NetworkError> {
    let bytes = bytes.into();
    let address = listen(move |mut tcp| {
        let bytes = bytes.clone();
        async move {
            read_request(&mut tcp).await;
            tcp.write_all(&bytes).await
        }
    });
    status(&plain(address.await)).await
}

/// A private authority, and a TLS certificate from it.
pub struct Certified {
    pub authority: String,
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Certified {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(NAMES.map(String::from)).unwrap();
        Self { authority: issuer.pem(), certificate: params.signed_by(&key, &issuer).unwrap(), key }
    }

    pub fn acceptor(
        &self,
        config: ConfigBuilder<ServerConfig, rustls::server::WantsServerCert>,
    ) -> TlsAcceptor {
        let key = PrivateKeyDer::try_from(self.key.serialize_der()).unwrap();
        Arc::new(config.with_single_cert(vec![self.certificate.der().clone()], key).unwrap()).into()
    }
}

pub fn speaking(
    version: &'static SupportedProtocolVersion,
) -> ConfigBuilder<ServerConfig, WantsVerifier> {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&[version]).unwrap()
}

pub fn validity() -> Validity {
    Validity::days_from(SystemTime::now(), 1).unwrap()
}

pub fn kemtls_authority(name: &str) -> Authority {
    Authority::generate(name, Scheme::ml_dsa_44(), validity()).unwrap()
}

/// As an editor on Windows saves it.
pub fn marked(pem: &str) -> String {
    format!("\u{feff}{}", pem.replace('\n', "\r\n"))
}

/// The real server, with a listener of each kind. Its PEM files are all [`marked`].
pub struct Site {
    pub folder: TempDir,
    pub http: SocketAddr,
    pub https: String,
    pub kemtls: String,
    /// KEMTLS that requires a client certificate.
    pub mutual: String,
    pub tls_authority: String,
    pub kemtls_authority: Authority,
}

impl Site {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, pem: &str| {
            std::fs::write(folder.path().join(name), marked(pem)).unwrap();
            folder.path().join(name)
        };
        let (tls, authority) = (Certified::new("site"), kemtls_authority("site"));
        let (chain, key) =
            (file("chain", &tls.certificate.pem()), file("key", &tls.key.serialize_pem()));
        let credentials = authority.issue_server(&NAMES, Kem::default(), validity()).unwrap();
        let (credentials, clients) =
            (file("server", &credentials.to_pem()), file("clients", &authority.certificate_pem()));

        let mut options = Options::default();
        options.sync = false;
        let service = Service::open(folder.path().join("server.db"), options).await.unwrap();
        let mut server = Server::new(Api::new(service));
        let any = "127.0.0.1:0".parse().unwrap();
        let http = server.listen(any, None).unwrap();
        let mut listen = |scheme: &str, acceptor: Box<dyn Acceptor>| {
            format!("{scheme}://localhost:{}", server.listen(any, Some(acceptor)).unwrap().port())
        };
        let https = listen("https", Box::new(Tls::from_files(chain, key).unwrap()));
        let [kemtls, mutual] = [None, Some(&*clients)].map(|clients| {
            listen("kemtls", Box::new(Kemtls::from_files(&credentials, clients).unwrap()))
        });
        tokio::spawn(server.run(std::future::pending()));
        let (tls_authority, kemtls_authority) = (tls.authority, authority);
        Self { folder, http, https, kemtls, mutual, tls_authority, kemtls_authority }
    }

    /// The two encrypted listeners that anyone may use, each with its authority.
    pub fn secured(&self) -> [(&str, String); 2] {
        let kemtls = self.kemtls_authority.certificate_pem();
        [(&self.https, self.tls_authority.clone()), (&self.kemtls, kemtls)]
    }
}
