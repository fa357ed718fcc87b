"""The generated exceptions, under names that type checkers and tracebacks can follow."""

from ._native.kwaay import KwaayError


def _kind(variant: str) -> type[KwaayError]:
    kind: type[KwaayError] = getattr(KwaayError, variant)
    kind.__module__ = "kwaay"
    kind.__name__ = kind.__qualname__ = f"{variant}Error"
    return kind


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
SpentError = _kind("Spent")
RejectedError = _kind("Rejected")
BatchFailedError = _kind("BatchFailed")
DecryptError = _kind("Decrypt")
InvalidStateError = _kind("InvalidState")
