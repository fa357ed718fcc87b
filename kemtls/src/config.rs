use crate::{Credentials, Kem, Roots};

/// The longest handshake message that a peer may send, unless configured. It fits every KEM but
/// Classic McEliece.
pub const DEFAULT_MAX_MESSAGE_LEN: usize = 64 * 1024;

/// What a client trusts and offers.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub(crate) roots: Roots,
    pub(crate) key_exchange: Kem,
    pub(crate) credentials: Option<Credentials>,
    pub(crate) implicit_send: bool,
    pub(crate) max_message_len: usize,
}

impl ClientConfig {
    /// A client that trusts the servers certified by `roots`, and no others.
    pub fn new(roots: Roots) -> Self {
        Self {
            roots,
            key_exchange: Kem::default(),
            credentials: None,
            implicit_send: false,
            max_message_len: DEFAULT_MAX_MESSAGE_LEN,
        }
    }

    /// Chooses the ephemeral KEM. A server that does not accept it ends the handshake.
    pub fn with_key_exchange(self, key_exchange: Kem) -> Self {
        Self { key_exchange, ..self }
    }

    /// Authenticates the client: on request in KEMTLS, and unasked in PDK.
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Lets the client send at [`Stage::Implicit`](crate::Stage::Implicit), which saves KEMTLS a
    /// round trip. Only the certified server can read such data, but it has not yet shown that it
    /// is there: an attacker who stood in for it and steals its key later can read it too.
    pub fn with_implicit_send(self, implicit_send: bool) -> Self {
        Self { implicit_send, ..self }
    }

    /// Replaces [`DEFAULT_MAX_MESSAGE_LEN`].
    pub fn with_max_message_len(self, max_message_len: usize) -> Self {
        Self { max_message_len, ..self }
    }
}

/// What a server presents and accepts.
#[derive(Clone, Debug)]
pub struct ServerConfig {
    pub(crate) credentials: Credentials,
    pub(crate) key_exchanges: Vec<Kem>,
    pub(crate) client_roots: Option<Roots>,
    pub(crate) max_message_len: usize,
}

impl ServerConfig {
    /// A server for any client. As key exchange it accepts the default KEM and its certificate's.
    pub fn new(credentials: Credentials) -> Self {
        Self {
            key_exchanges: vec![Kem::default(), credentials.certificate().kem()],
            credentials,
            client_roots: None,
            max_message_len: DEFAULT_MAX_MESSAGE_LEN,
        }
    }

    /// Replaces the ephemeral KEMs that clients may choose from.
    pub fn with_key_exchanges(self, kems: impl IntoIterator<Item = Kem>) -> Self {
        Self { key_exchanges: kems.into_iter().collect(), ..self }
    }

    /// Refuses every client that `roots` has not certified.
    pub fn require_client_certificates(self, roots: Roots) -> Self {
        Self { client_roots: Some(roots), ..self }
    }

    /// Replaces [`DEFAULT_MAX_MESSAGE_LEN`].
    pub fn with_max_message_len(self, max_message_len: usize) -> Self {
        Self { max_message_len, ..self }
    }
}
