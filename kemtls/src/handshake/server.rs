use std::sync::Arc;

use super::message::{Message, PdkOffer};
use super::{Common, Event, Mode};
use crate::kem::{PublicKey, SharedSecret};
use crate::schedule::{AuthenticatedSecret, EarlySecret, HandshakeSecret, MasterSecret};
use crate::{Certificate, Error, ServerConfig};

/// How much of an unknown KEM's name an error repeats.
const SHOWN_NAME_LEN: usize = 64;

pub(super) struct Server {
    config: Arc<ServerConfig>,
    expects: Expects,
}

/// The next message, with the only secrets that exist until it comes.
enum Expects {
    ClientHello,
    /// PDK with proactive client authentication.
    EarlyCertificate {
        early: EarlySecret,
        ephemeral: PublicKey,
    },
    /// KEMTLS.
    KemCiphertext(HandshakeSecret),
    /// Mutual KEMTLS.
    Certificate(AuthenticatedSecret),
    Finished(MasterSecret),
}

impl Server {
    pub fn new(config: Arc<ServerConfig>) -> Self {
        Self { config, expects: Expects::ClientHello }
    }

    /// Returns `None` once the handshake is complete.
    pub fn receive(self, message: Message, common: &mut Common) -> Result<Option<Self>, Error> {
        let Self { config, expects } = self;
        let expects = match (expects, message) {
            (Expects::ClientHello, Message::ClientHello { kem, key, pdk, .. }) => {
                let ephemeral = ephemeral_key(&config, kem, key)?;
                common.info.key_exchange = ephemeral.kem;
                common.info.mutual = config.client_roots.is_some();
                let ours = config.credentials.certificate().fingerprint();
                match pdk {
                    Some(offer) if offer.fingerprint == ours => {
                        accept_pdk(&config, offer, ephemeral, common)?
                    }
                    declined => answer_kemtls(&config, declined, &ephemeral, common)?,
                }
            }
            (Expects::EarlyCertificate { early, ephemeral }, Message::Certificate(client)) => {
                let challenge = challenge(&config, client, common)?;
                answer_pdk(early, &ephemeral, challenge, common)?
            }
            (Expects::KemCiphertext(secret), Message::KemCiphertext(ciphertext)) => {
                let shared = config.credentials.key.decapsulate(ciphertext)?;
                let secret = secret.into_authenticated(&shared);
                common.change_keys(|side, hash| secret.traffic(side, hash));
                if common.info.mutual {
                    Expects::Certificate(secret)
                } else {
                    Expects::Finished(secret.into_master(None))
                }
            }
            (Expects::Certificate(secret), Message::Certificate(client)) => {
                let challenge = challenge(&config, client, common)?;
                Expects::Finished(secret.into_master(send_challenge(challenge, common).as_ref()))
            }
            (Expects::Finished(master), Message::Finished(tag)) => {
                return common.finish(master, tag).map(|()| None);
            }
            (_, message) => return Err(message.unexpected()),
        };
        Ok(Some(Self { config, expects }))
    }
}

fn ephemeral_key(config: &ServerConfig, name: &[u8], key: &[u8]) -> Result<PublicKey, Error> {
    let kem = config.key_exchanges.iter().find(|kem| kem.has_name(name)).ok_or_else(|| {
        let shown = &name[..name.len().min(SHOWN_NAME_LEN)];
        Error::UnsupportedKem(String::from_utf8_lossy(shown).into())
    })?;
    Ok(kem.public_key(key)?)
}

fn accept_pdk(
    config: &ServerConfig,
    offer: PdkOffer,
    ephemeral: PublicKey,
    common: &mut Common,
) -> Result<Expects, Error> {
    if offer.early_len == 0 && common.info.mutual {
        return Err(Error::CertificateRequired);
    }
    common.info.mode = Mode::Pdk;
    let early = EarlySecret::new(Some(&config.credentials.key.decapsulate(offer.ciphertext)?));
    if offer.early_len == 0 {
        return answer_pdk(early, &ephemeral, None, common);
    }
    common.emit(Event::ReadKey(early.traffic(&common.hash())));
    Ok(Expects::EarlyCertificate { early, ephemeral })
}

fn answer_pdk(
    early: EarlySecret,
    ephemeral: &PublicKey,
    challenge: Option<Challenge>,
    common: &mut Common,
) -> Result<Expects, Error> {
    let secret = send_hello(early, ephemeral, common)?;
    let master = secret.into_pdk_master(send_challenge(challenge, common).as_ref());
    common.send_finished(&master);
    Ok(Expects::Finished(master))
}

fn answer_kemtls(
    config: &ServerConfig,
    declined: Option<PdkOffer>,
    ephemeral: &PublicKey,
    common: &mut Common,
) -> Result<Expects, Error> {
    if let Some(offer) = declined {
        common.info.mode = Mode::Fallback;
        if offer.early_len > 0 {
            common.emit(Event::Skip(offer.early_len));
        }
    }
    let secret = send_hello(EarlySecret::new(None), ephemeral, common)?;
    if common.info.mutual {
        common.send(Message::CertificateRequest);
    }
    common.send(Message::Certificate(config.credentials.certificate().clone()));
    Ok(Expects::KemCiphertext(secret))
}

/// Sends ServerHello and EncryptedExtensions, with which every answer begins.
fn send_hello(
    early: EarlySecret,
    ephemeral: &PublicKey,
    common: &mut Common,
) -> Result<HandshakeSecret, Error> {
    let (shared, ciphertext) = ephemeral.encapsulate()?;
    let pdk = common.info.mode == Mode::Pdk;
    common.send(Message::ServerHello { random: &rand::random(), ciphertext: &ciphertext, pdk });
    let secret = early.into_handshake(&shared);
    common.change_keys(|side, hash| secret.traffic(side, hash));
    common.send(Message::EncryptedExtensions);
    Ok(secret)
}

/// A secret encapsulated to the client's certified key, and its ciphertext.
type Challenge = (SharedSecret, Vec<u8>);

/// Verifies `client` and encapsulates to it. A server that wants no certificate ignores it.
fn challenge(
    config: &ServerConfig,
    client: Certificate,
    common: &mut Common,
) -> Result<Option<Challenge>, Error> {
    let Some(roots) = &config.client_roots else { return Ok(None) };
    roots.verify_client(&client, common.now)?;
    let challenge = client.key().encapsulate()?;
    common.info.peer_certificate = Some(client);
    Ok(Some(challenge))
}

fn send_challenge(challenge: Option<Challenge>, common: &mut Common) -> Option<SharedSecret> {
    let (shared, ciphertext) = challenge?;
    common.send(Message::KemCiphertext(&ciphertext));
    Some(shared)
}
