//! Which server gets the device's token.

use std::sync::Arc;

use kwaay_primitives::Secret;
use kwaay_proto::{
    Bounded, Call, Code, Recognise, Recognised, Request, Token, recognition, token_hash,
};
use prost::Message;
use tokio::sync::OnceCell;

use super::Engine;
use super::server::refused;
use crate::error::{Error, Result};
use crate::store::{StoredRoute, Tx};
use crate::transport::Route;
use crate::{Delay, Transport};

/// A transport, and the token that may go through it.
pub(crate) struct Way {
    pub transport: Arc<dyn Transport>,
    /// Settings that are not the stored ones. Their server must first show that it holds this device.
    new_route: Option<Route>,
    token: OnceCell<Secret<32>>,
}

impl Way {
    pub fn known(transport: Arc<dyn Transport>, token: &Token) -> Self {
        Self { transport, new_route: None, token: Secret::copy_of(token).into() }
    }

    pub fn unproven(transport: Arc<dyn Transport>, route: Route) -> Self {
        Self { transport, new_route: Some(route), token: OnceCell::new() }
    }
}

impl Engine {
    pub async fn token(&self) -> Result<&Token> {
        Ok(self.way.token.get_or_try_init(|| self.prove()).await?.expose())
    }

    /// Lets the server of a new address have a token of its own, to register with. The address is
    /// remembered only by [`Engine::remember_route`].
    pub async fn draw_token(&self) -> Result<()> {
        let Some(route) = self.way.new_route.as_ref().filter(|_| !self.way.token.initialized())
        else {
            return Ok(());
        };
        let server = route.server.clone();
        let draw = move |tx: &mut Tx<'_>| {
            let token = tx.settings().token(&server)?.unwrap_or_else(|| tx.random());
            tx.settings().set_token(&server, &token).map(|()| Secret::copy_of(&token))
        };
        let _ = self.way.token.set(self.store.write(draw).await?);
        Ok(())
    }

    pub async fn remember_route(&self) -> Result<()> {
        self.remember(*self.token().await?).await
    }

    async fn remember(&self, token: Token) -> Result<()> {
        let Some(Route { server, authority, client_key, .. }) = self.way.new_route.clone() else {
            return Ok(());
        };
        let remember = move |tx: &mut Tx<'_>| {
            let before = tx.settings().route()?;
            if before.server.as_ref() != Some(&server) {
                (tx.device.line_up, tx.device.line_down, tx.device.line_ceiling) =
                    (None, None, None);
            }
            // A client key waits unused while the server is not a KEMTLS one.
            let client_key = client_key.or(before.client_key);
            tx.settings().set_route(&StoredRoute {
                server: Some(server),
                authority,
                client_key,
                token,
            })
        };
        self.store.write(remember).await
    }

    /// The token that the new address knows: one that it was given, or that of the server which has
    /// moved there.
    async fn prove(&self) -> Result<Secret<32>> {
        let server =
            self.way.new_route.as_ref().map(|route| route.server.clone()).unwrap_or_default();
        let address = server.clone();
        let list = move |tx: &mut Tx<'_>| {
            Ok((tx.settings().token(&address)?, tx.settings().route()?.token, tx.random()))
        };
        let (given, present, nonce) = self.store.read(list).await?;
        for token in given.filter(|&given| given != present).into_iter().chain([present]) {
            if self.is_recognised(&token, nonce).await? {
                return self.remember(token).await.map(|()| Secret::copy_of(&token));
            }
        }
        Err(Error::WrongServer(server))
    }

    async fn is_recognised(&self, token: &Token, nonce: [u8; 32]) -> Result<bool> {
        let hash = token_hash(token);
        let proof = recognition("asks", &hash, &nonce).to_vec().into();
        let call =
            Recognise { device: hash[..8].to_vec().into(), nonce: nonce.to_vec().into(), proof };
        let request =
            Request { call: call.encode_to_vec().into(), ..Request::default() }.encode_to_vec();
        let asked = self.way.transport.attempt(Recognise::NAME, &[0; 32], request.into());
        let answer = self.store.runtime.delays.watch(Delay::Server, asked).await?;
        match answer.refusal {
            None => Ok(Recognised::decode_bounded(answer.result)
                .is_ok_and(|it| it.proof[..] == recognition("holds", &hash, &nonce))),
            Some(refusal) if refusal.code() == Code::UnknownToken => Ok(false),
            Some(refusal) => Err(refused(refusal)),
        }
    }
}
