//! Both ends' settings for each kind of KEMTLS handshake.

use std::sync::{Arc, LazyLock};

use arbitrary::Arbitrary;
use kwaay_kemtls::{
    Authority, Certificate, ClientConfig, Credentials, Kem, Roots, ServerConfig, Validity,
};
use kwaay_tests::START;
use kwaay_tests::fixtures::SERVER_NAME;

use crate::samples::fixtures;

pub struct Files {
    pub server: Credentials,
    pub client: Credentials,
    roots: Roots,
    /// A certificate that the server no longer uses.
    outdated: Certificate,
}

pub static FILES: LazyLock<Files> = LazyLock::new(|| {
    let part = fixtures("kemtls");
    let authority =
        Authority::load(part.path("authority.pem"), part.path("authority.key")).unwrap();
    let validity = Validity::days_from(START.into(), 1).unwrap();
    let outdated = authority.issue_server(&[SERVER_NAME], Kem::default(), validity).unwrap();
    let credentials = |name| Credentials::from_one_pem(&part.text(name)).unwrap();
    Files {
        server: credentials("server.pem"),
        client: credentials("client.pem"),
        roots: authority.roots(),
        outdated: outdated.certificate().clone(),
    }
});

#[derive(Arbitrary, Debug)]
pub struct Setup {
    knows: Knows,
    client: Client,
}

/// Which certificate of the server's the client has kept.
#[derive(Arbitrary, Debug)]
enum Knows {
    Nothing,
    Present,
    Outdated,
}

#[derive(Arbitrary, Debug, PartialEq)]
enum Client {
    Anonymous,
    /// It has a certificate that the server does not ask for.
    Certified,
    Required,
}

impl Setup {
    pub fn client(&self) -> Arc<ClientConfig> {
        let config = ClientConfig::new(FILES.roots.clone());
        Arc::new(match self.client {
            Client::Anonymous => config,
            _ => config.with_credentials(FILES.client.clone()),
        })
    }

    pub fn server(&self) -> Arc<ServerConfig> {
        let config = ServerConfig::new(FILES.server.clone());
        Arc::new(match self.client {
            Client::Required => config.require_client_certificates(FILES.roots.clone()),
            _ => config,
        })
    }

    pub fn known(&self) -> Option<&'static Certificate> {
        match self.knows {
            Knows::Nothing => None,
            Knows::Present => Some(FILES.server.certificate()),
            Knows::Outdated => Some(&FILES.outdated),
        }
    }
}
