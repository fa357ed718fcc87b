//! Refusals that several calls share.

use kwaay_proto::{self as proto, Code, MAX_PAGE_ITEMS};

use crate::error::{Error, Fault, Outcome};

/// Takes a refusal out of an outcome, for a call that goes on after it.
pub(super) fn refusable<T>(outcome: Outcome<T>) -> Result<Result<T, proto::Refusal>, Error> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Fault::Refused(refusal)) => Ok(Err(refusal)),
        Err(Fault::Failed(error)) => Err(error),
    }
}

pub(super) fn check_items(items: usize) -> Outcome<()> {
    if items > MAX_PAGE_ITEMS { Err(too_many_items()) } else { Ok(()) }
}

pub(super) fn too_many_items() -> Fault {
    Fault::new(Code::TooLarge, format!("a request has at most {MAX_PAGE_ITEMS} envelopes or ids"))
}

pub(crate) fn no_such_call() -> Fault {
    Fault::invalid("the server has no such call; check its URL, and that it is up to date")
}

pub(super) fn not_linked() -> Fault {
    Fault::new(Code::NotLinked, "no device of the account has linked this one yet")
}
