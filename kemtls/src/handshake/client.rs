use std::sync::Arc;

use rustls_pki_types::ServerName;
use sha2::{Digest as _, Sha256};

use super::message::{HEADER_LEN, Message, PdkOffer};
use super::{Common, Event, Mode, Stage};
use crate::kem::{SecretKey, SharedSecret};
use crate::pki::parse_name;
use crate::schedule::{AuthenticatedSecret, EarlySecret, HandshakeSecret, MasterSecret};
use crate::{Certificate, ClientConfig, Credentials, Error};

pub(super) struct Client {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    expects: Expects,
}

/// The next message, with the only secrets that exist until it comes.
enum Expects {
    ServerHello {
        ephemeral: SecretKey,
        offer: Option<Box<Offer>>,
    },
    EncryptedExtensions(HandshakeSecret),
    /// KEMTLS. One CertificateRequest may come first.
    Certificate(HandshakeSecret),
    /// Mutual KEMTLS.
    KemCiphertext(AuthenticatedSecret),
    /// PDK: the ciphertext comes if the server wants the early certificate.
    KemCiphertextOrFinished(HandshakeSecret),
    Finished(MasterSecret),
}

/// A PDK offer that the server has yet to answer.
struct Offer {
    certificate: Certificate,
    early: EarlySecret,
    /// The transcript without the early certificate, for the fallback.
    hello_only: Sha256,
}

impl Client {
    pub fn start(
        config: Arc<ClientConfig>,
        name: &str,
        known: Option<&Certificate>,
        common: &mut Common,
    ) -> Result<Self, Error> {
        let name = parse_name(name)?;
        let known =
            known.filter(|known| config.roots.verify_server(known, &name, common.now).is_ok());
        let pdk = known.map(|known| known.key().encapsulate()).transpose()?;
        let pdk = known.zip(pdk);
        let own = config.credentials.as_ref().map(Credentials::certificate);
        let (ephemeral, public) = config.key_exchange.generate();
        common.info.key_exchange = config.key_exchange;
        common.send(Message::ClientHello {
            random: &rand::random(),
            kem: config.key_exchange.to_string().as_bytes(),
            key: &public.to_bytes(),
            pdk: pdk.as_ref().map(|(known, (_, ciphertext))| PdkOffer {
                fingerprint: known.fingerprint(),
                ciphertext,
                early_len: own.map_or(0, |own| HEADER_LEN + own.as_bytes().len()),
            }),
        });
        let offer = pdk.map(|(known, (shared, _))| {
            let early = EarlySecret::new(Some(&shared));
            let hello_only = common.transcript.clone();
            if let Some(own) = own {
                common.emit(Event::WriteKey(early.traffic(&common.hash())));
                common.send(Message::Certificate(own.clone()));
            }
            Box::new(Offer { certificate: known.clone(), early, hello_only })
        });
        Ok(Self { config, name, expects: Expects::ServerHello { ephemeral, offer } })
    }

    /// Returns `None` once the handshake is complete.
    pub fn receive(
        self,
        message: Message,
        bytes: &[u8],
        common: &mut Common,
    ) -> Result<Option<Self>, Error> {
        let Self { config, name, expects } = self;
        let expects = match (expects, message) {
            (
                Expects::ServerHello { ephemeral, offer },
                Message::ServerHello { ciphertext, pdk, .. },
            ) => {
                let early = settle_offer(offer, pdk, bytes, common)?;
                let secret = early.into_handshake(&ephemeral.decapsulate(ciphertext)?);
                common.change_keys(|side, hash| secret.traffic(side, hash));
                Expects::EncryptedExtensions(secret)
            }
            (Expects::EncryptedExtensions(secret), Message::EncryptedExtensions) => {
                match common.info.mode {
                    Mode::Pdk => Expects::KemCiphertextOrFinished(secret),
                    Mode::Kemtls | Mode::Fallback => Expects::Certificate(secret),
                }
            }
            (Expects::Certificate(secret), Message::CertificateRequest) if !common.info.mutual => {
                common.info.mutual = true;
                Expects::Certificate(secret)
            }
            (Expects::Certificate(secret), Message::Certificate(certificate)) => {
                config.roots.verify_server(&certificate, &name, common.now)?;
                answer_certificate(&config, secret, certificate, common)?
            }
            (Expects::KemCiphertext(secret), Message::KemCiphertext(ciphertext)) => {
                finish_first(secret.into_master(Some(&decapsulate(&config, ciphertext)?)), common)
            }
            (Expects::KemCiphertextOrFinished(secret), Message::KemCiphertext(ciphertext)) => {
                common.info.mutual = true;
                Expects::Finished(secret.into_pdk_master(Some(&decapsulate(&config, ciphertext)?)))
            }
            (Expects::KemCiphertextOrFinished(secret), Message::Finished(tag)) => {
                return common.finish(secret.into_pdk_master(None), tag).map(|()| None);
            }
            (Expects::Finished(master), Message::Finished(tag)) => {
                return common.finish(master, tag).map(|()| None);
            }
            (_, message) => return Err(message.unexpected()),
        };
        Ok(Some(Self { config, name, expects }))
    }
}

/// Settles the mode, and returns the Early Secret that goes with it.
fn settle_offer(
    offer: Option<Box<Offer>>,
    accepted: bool,
    server_hello: &[u8],
    common: &mut Common,
) -> Result<EarlySecret, Error> {
    match (offer, accepted) {
        (Some(offer), true) => {
            common.info.mode = Mode::Pdk;
            common.info.peer_certificate = Some(offer.certificate);
            return Ok(offer.early);
        }
        (Some(offer), false) => {
            common.info.mode = Mode::Fallback;
            common.transcript = offer.hello_only.chain_update(server_hello);
        }
        (None, true) => return Err(Error::Unexpected("acceptance of PDK")),
        (None, false) => {}
    }
    Ok(EarlySecret::new(None))
}

/// Encapsulates to the verified `server`. Our certificate follows under a key that only it has.
fn answer_certificate(
    config: &ClientConfig,
    secret: HandshakeSecret,
    server: Certificate,
    common: &mut Common,
) -> Result<Expects, Error> {
    let own = match (common.info.mutual, &config.credentials) {
        (true, None) => return Err(Error::CertificateRequired),
        (true, Some(credentials)) => Some(credentials.certificate()),
        (false, _) => None,
    };
    let (shared, ciphertext) = server.key().encapsulate()?;
    common.info.peer_certificate = Some(server);
    common.send(Message::KemCiphertext(&ciphertext));
    let secret = secret.into_authenticated(&shared);
    common.change_keys(|side, hash| secret.traffic(side, hash));
    Ok(match own {
        Some(own) => {
            common.send(Message::Certificate(own.clone()));
            Expects::KemCiphertext(secret)
        }
        None => finish_first(secret.into_master(None), common),
    })
}

fn finish_first(master: MasterSecret, common: &mut Common) -> Expects {
    common.send_finished(&master);
    common.stage = Stage::Implicit;
    Expects::Finished(master)
}

fn decapsulate(config: &ClientConfig, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
    let credentials = config.credentials.as_ref().ok_or(Error::Unexpected("KemCiphertext"))?;
    Ok(credentials.key.decapsulate(ciphertext)?)
}
