"""Post-quantum, deniable end-to-end encrypted messages. This code is unaudited.

`Client` is a whole device, for asyncio. `Party` and `Session` are the handshake and the ratchet
alone. Every error is a `KwaayError`.
"""

from . import _records
from ._client import Client, Settings
from ._errors import (
    AlreadyRegisteredError,
    BatchFailedError,
    BlockedError,
    ClockError,
    DecryptError,
    FileError,
    InvalidArgumentError,
    InvalidStateError,
    KwaayError,
    LinkError,
    NameTakenError,
    NoDeviceError,
    NotLinkedError,
    RefusedError,
    RejectedError,
    SpentError,
    StoreError,
    SuiteMismatchError,
    TooLargeError,
    TryLaterError,
    UnknownAccountError,
    UnknownDeviceError,
    WrongKeyError,
    WrongSafetyNumberError,
)
from ._native.kwaay import (
    Attachment,
    Cause,
    Connection,
    Contact,
    Delivery,
    Device,
    Event,
    Events,
    Fault,
    Incoming,
    Initiated,
    Member,
    Message,
    Outgoing,
    Party,
    Peer,
    Pools,
    Progress,
    ReceiverSecret,
    SenderSecret,
    Session,
    SessionKey,
    Status,
    Suite,
    Tick,
    Upload,
    safety_number,
)
from ._native.kwaay import UniffiEnumVariantEventAwaitingAccount as AwaitingAccount
from ._native.kwaay import UniffiEnumVariantEventDeviceLinked as DeviceLinked
from ._native.kwaay import UniffiEnumVariantEventDeviceUnlinked as DeviceUnlinked
from ._native.kwaay import UniffiEnumVariantEventIdentityChanged as IdentityChanged
from ._native.kwaay import UniffiEnumVariantEventInboxFull as InboxFull
from ._native.kwaay import UniffiEnumVariantEventMalformed as Malformed
from ._native.kwaay import UniffiEnumVariantEventNewerFormat as NewerFormat
from ._native.kwaay import UniffiEnumVariantEventOther as OtherEvent
from ._native.kwaay import UniffiEnumVariantEventRefillFailed as RefillFailed
from ._native.kwaay import UniffiEnumVariantEventRestored as Restored
from ._native.kwaay import UniffiEnumVariantEventUndelivered as Undelivered

__all__ = [
    "AlreadyRegisteredError",
    "Attachment",
    "AwaitingAccount",
    "BatchFailedError",
    "BlockedError",
    "Cause",
    "Client",
    "ClockError",
    "Connection",
    "Contact",
    "DecryptError",
    "Delivery",
    "Device",
    "DeviceLinked",
    "DeviceUnlinked",
    "Event",
    "Events",
    "Fault",
    "FileError",
    "IdentityChanged",
    "InboxFull",
    "Incoming",
    "Initiated",
    "InvalidArgumentError",
    "InvalidStateError",
    "KwaayError",
    "LinkError",
    "Malformed",
    "Member",
    "Message",
    "NameTakenError",
    "NewerFormat",
    "NoDeviceError",
    "NotLinkedError",
    "OtherEvent",
    "Outgoing",
    "Party",
    "Peer",
    "Pools",
    "Progress",
    "ReceiverSecret",
    "RefillFailed",
    "RefusedError",
    "RejectedError",
    "Restored",
    "SenderSecret",
    "Session",
    "SessionKey",
    "Settings",
    "SpentError",
    "Status",
    "StoreError",
    "Suite",
    "SuiteMismatchError",
    "Tick",
    "TooLargeError",
    "TryLaterError",
    "Undelivered",
    "UnknownAccountError",
    "UnknownDeviceError",
    "Upload",
    "WrongKeyError",
    "WrongSafetyNumberError",
    "safety_number",
]

_records.adopt({name: globals()[name] for name in __all__})
