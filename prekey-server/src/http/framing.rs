use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use kwaay_proto::{Answer, Code};
use prost::Message;

use super::quota::Hold;

/// How an answer goes out over HTTP.
pub(super) struct Framing {
    /// A status in place of the one for the refusal's code.
    pub status: Option<StatusCode>,
    /// Whether some of the request is unread, so that the connection cannot be used again.
    pub close: bool,
    /// The buffer that a large answer takes until it is sent.
    pub hold: Option<Hold>,
}

impl Framing {
    pub fn frame(self, answer: &Answer) -> Response {
        let body = Bytes::from_owner(Charged { bytes: answer.encode_to_vec(), _hold: self.hold });
        let (mut head, body) = Response::new(Body::from(body)).into_parts();
        let mut set = |name, value| head.headers.insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, kwaay_proto::CONTENT_TYPE);
        if self.close {
            set(header::CONNECTION, "close");
        }
        if let Some(refusal) = &answer.refusal {
            head.status = self.status.unwrap_or(status_of(refusal.code()));
            match head.status {
                StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
                StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, "POST"),
                _ if refusal.retry_after == 0 => None,
                _ => head.headers.insert(header::RETRY_AFTER, refusal.retry_after.into()),
            };
        }
        Response::from_parts(head, body)
    }
}

fn status_of(code: Code) -> StatusCode {
    match code {
        Code::Invalid => StatusCode::BAD_REQUEST,
        Code::UnknownToken => StatusCode::UNAUTHORIZED,
        Code::InviteRequired | Code::NotLinked => StatusCode::FORBIDDEN,
        Code::UnknownAccount | Code::UnknownLinkCode => StatusCode::NOT_FOUND,
        Code::NameTaken
        | Code::DeviceTaken
        | Code::RosterChanged
        | Code::PrekeyClosed
        | Code::TooManyPrekeys => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::NoPrekeys | Code::MailboxFull | Code::TooManyClaims | Code::RateLimited => {
            StatusCode::TOO_MANY_REQUESTS
        }
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        Code::OverQuota => StatusCode::TOO_MANY_REQUESTS,
        Code::UnknownFile | Code::UnknownPieces => StatusCode::NOT_FOUND,
        Code::Busy => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// An answer's bytes, which count against the buffer until the last of them is written.
struct Charged {
    bytes: Vec<u8>,
    _hold: Option<Hold>,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
