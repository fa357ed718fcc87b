//! What an HTTP response means, whether it is the server's or that of a front before it.

use std::error::Error;
use std::time::SystemTime;

use http::header::{
    CONTENT_LENGTH, CONTENT_TYPE, DATE, HeaderName, LOCATION, RETRY_AFTER, TRANSFER_ENCODING,
};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use kwaay_proto::{Answer, Code, MAX_ANSWER, Refusal};
use prost::Message;

use super::error::{causes, innermost};
use super::{NetworkError, NetworkFault, tls};

pub(super) enum Reply {
    Answer(Box<Answer>),
    Redirect { status: StatusCode, location: String },
}

pub(super) async fn read(response: Response<Incoming>) -> Result<Reply, NetworkError> {
    let (head, body) = response.into_parts();
    let (status, headers) = (head.status, &head.headers);
    if let Some(location) = text(headers, LOCATION).filter(|_| status.is_redirection()) {
        return Ok(Reply::Redirect { status, location: location.into() });
    }
    let media_type = text(headers, CONTENT_TYPE).and_then(|kind| kind.split(';').next());
    let answer = match media_type {
        Some(kind) if kind.trim().eq_ignore_ascii_case(kwaay_proto::CONTENT_TYPE) => {
            from_the_server(headers, body).await?
        }
        _ if status.is_success() && body.is_end_stream() => {
            return Err(closed("its answer is empty"));
        }
        _ => from_a_front(status, headers)?,
    };
    Ok(Reply::Answer(Box::new(answer)))
}

/// Why no whole response came.
pub(super) fn missing(error: &(dyn Error + 'static)) -> NetworkError {
    let foreign = |why: &str| NetworkError::new(NetworkFault::Foreign, why);
    if let Some(dialling) = causes(error).find_map(|cause| cause.downcast_ref::<NetworkError>()) {
        dialling.clone()
    } else if let Some(handshake) = tls::certificate_error(error) {
        handshake
    } else if causes(error).filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_parse) {
        foreign("something else answered, and not in HTTP; check the address")
    } else if error.is::<LengthLimitError>() {
        foreign("its answer is longer than any that a K-Waay server gives")
    } else {
        closed(format!(
            "the connection broke off ({}); check the address if this repeats",
            innermost(error)
        ))
    }
}

async fn from_the_server(headers: &HeaderMap, body: Incoming) -> Result<Answer, NetworkError> {
    // Protobuf that is cut between two fields still decodes, perhaps without its refusal.
    if !headers.contains_key(CONTENT_LENGTH) && !headers.contains_key(TRANSFER_ENCODING) {
        return Err(closed("its answer has no Content-Length, so it may have been cut off"));
    }
    let bytes = Limited::new(body, MAX_ANSWER).collect().await.map_err(|error| missing(&*error))?;
    // The server puts its time in every answer.
    let answer = Answer::decode(bytes.to_bytes()).ok().filter(|answer| answer.time != 0);
    answer.ok_or_else(|| closed("its answer is empty or cut off"))
}

/// A front's refusal, as an answer that has no time.
fn from_a_front(status: StatusCode, headers: &HeaderMap) -> Result<Answer, NetworkError> {
    let code = match status {
        StatusCode::PAYLOAD_TOO_LARGE => Code::TooLarge,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Code::Busy,
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
            let why = format!(
                "a proxy before it answered with status {status}; check that it is running"
            );
            return Err(NetworkError::new(NetworkFault::Lost, why));
        }
        _ => {
            let why = format!("something else answered, with status {status}; check the address");
            return Err(NetworkError::new(NetworkFault::Foreign, why));
        }
    };
    let retry_after = retry_after(headers).unwrap_or(0).try_into().unwrap_or(u32::MAX);
    let refusal = Refusal {
        code: code.into(),
        message: status.to_string(),
        retry_after,
        ..Default::default()
    };
    Ok(Answer { refusal: Some(refusal), ..Answer::default() })
}

/// In seconds. A date counts from the front's own `Date`, as this device's clock may be wrong.
fn retry_after(headers: &HeaderMap) -> Option<u64> {
    let date = |name| httpdate::parse_http_date(text(headers, name)?).ok();
    text(headers, RETRY_AFTER)?.parse().ok().or_else(|| {
        let now = date(DATE).unwrap_or_else(SystemTime::now);
        Some(date(RETRY_AFTER)?.duration_since(now).ok()?.as_secs())
    })
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn closed(why: impl Into<String>) -> NetworkError {
    NetworkError::new(NetworkFault::Closed, why)
}
