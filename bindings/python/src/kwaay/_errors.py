"""The generated exceptions, under names that type checkers and tracebacks can follow."""

from typing import TYPE_CHECKING, Any

from ._native import kwaay as native

if TYPE_CHECKING:

    class KwaayError(Exception):
        fault: native.Fault

else:
    KwaayError = native.KwaayError


def _init(self: KwaayError, message: str, fault: native.Fault = native.Fault.OTHER) -> None:
    Exception.__init__(self, message)
    self.fault = fault


def _kind(variant: str) -> type[KwaayError]:
    kind: Any = getattr(KwaayError, variant)
    kind.__module__ = "kwaay"
    kind.__name__ = kind.__qualname__ = f"{variant}Error"
    # The generated text would be a list of the fields.
    kind.__init__, kind.__repr__ = _init, Exception.__repr__
    return kind  # type: ignore[no-any-return]


InvalidArgumentError = _kind("InvalidArgument")
TooLargeError = _kind("TooLarge")
NoDeviceError = _kind("NoDevice")
AlreadyRegisteredError = _kind("AlreadyRegistered")
WrongKeyError = _kind("WrongKey")
StoreError = _kind("Store")
NameTakenError = _kind("NameTaken")
UnknownAccountError = _kind("UnknownAccount")
UnknownDeviceError = _kind("UnknownDevice")
NotLinkedError = _kind("NotLinked")
LinkError = _kind("Link")
SuiteMismatchError = _kind("SuiteMismatch")
BlockedError = _kind("Blocked")
WrongSafetyNumberError = _kind("WrongSafetyNumber")
TryLaterError = _kind("TryLater")
RefusedError = _kind("Refused")
ClockError = _kind("Clock")
FileError = _kind("File")
SpentError = _kind("Spent")
RejectedError = _kind("Rejected")
BatchFailedError = _kind("BatchFailed")
DecryptError = _kind("Decrypt")
InvalidStateError = _kind("InvalidState")
