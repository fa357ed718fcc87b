use std::sync::Arc;

use bytes::Bytes;
use kwaay_client::{Answering, Token, Transport, TransportError};
use kwaay_proto::{Answer, Code, Refusal};
use parking_lot::Mutex;

use crate::Host;

/// A way to the server that notes every call and can fail one kind.
pub struct Tap {
    host: Arc<Host>,
    fault: Mutex<Option<(&'static str, Fault)>>,
    calls: Mutex<Vec<Seen>>,
}

/// What a [`Tap`] does with a call.
#[derive(Clone)]
pub enum Fault {
    /// The server never gets it.
    LoseRequest,
    /// The server acts on it, and the device never hears.
    LoseAnswer,
    /// It is refused with this code and wait, and the server never gets it.
    Refuse(Code, u32),
    /// Its answer is changed.
    Rewrite(Arc<dyn Fn(&mut Answer) + Send + Sync>),
}

/// A call that went into a [`Tap`].
#[derive(Clone)]
pub struct Seen {
    /// The call's name.
    pub name: &'static str,
    /// The caller's token.
    pub token: Token,
    /// The encoded request.
    pub request: Bytes,
}

impl Tap {
    /// One with no fault.
    pub fn new(host: &Arc<Host>) -> Arc<Self> {
        Arc::new(Self { host: host.clone(), fault: Mutex::default(), calls: Mutex::default() })
    }

    /// Applies `fault` to the calls whose names start with `call`.
    pub fn set(&self, call: &'static str, fault: Fault) {
        *self.fault.lock() = Some((call, fault));
    }

    /// Ends the fault.
    pub fn clear(&self) {
        self.fault.lock().take();
    }

    /// Every call so far.
    pub fn calls(&self) -> Vec<Seen> {
        self.calls.lock().clone()
    }

    /// How many of their names start with `call`.
    pub fn count(&self, call: &str) -> usize {
        self.calls.lock().iter().filter(|seen| seen.name.starts_with(call)).count()
    }

    /// The token of the first call.
    pub fn token(&self) -> Token {
        self.calls.lock()[0].token
    }
}

impl Transport for Tap {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        self.calls.lock().push(Seen { name, token: *token, request: request.clone() });
        let fault = self.fault.lock().clone().filter(|(call, _)| name.starts_with(call));
        Box::pin(async move {
            let (answer, lost) =
                (self.host.call(name, token, request), TransportError("lost".into()));
            match fault.map(|(_, fault)| fault) {
                None => answer.await,
                Some(Fault::LoseRequest) => Err(lost),
                Some(Fault::LoseAnswer) => answer.await.and(Err(lost)),
                Some(Fault::Refuse(code, retry_after)) => {
                    let refusal = Refusal {
                        code: code.into(),
                        message: "no\x1b way".into(),
                        retry_after,
                        ..Default::default()
                    };
                    Ok(Answer { refusal: Some(refusal), ..Answer::default() })
                }
                Some(Fault::Rewrite(rewrite)) => {
                    let mut answer = answer.await?;
                    rewrite(&mut answer);
                    Ok(answer)
                }
            }
        })
    }
}
