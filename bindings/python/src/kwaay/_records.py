"""Makes the generated classes behave as Python's own do."""

import dataclasses
from typing import Any, NoReturn

# Contents and keys stay out of logs.
_UNSHOWN = {"body", "text", "handle", "handshake", "identity"}


def adopt(exports: dict[str, Any]) -> None:
    for name, kind in exports.items():
        if dataclasses.is_dataclass(kind):
            _complete(kind, name)
        elif hasattr(kind, "_uniffi_make_instance"):
            # A copy of the pointer inside would be freed twice, and means nothing elsewhere.
            kind.__copy__ = kind.__deepcopy__ = lambda self, *_: self
            kind.__reduce__ = _refuse_pickling


def _complete(record: Any, name: str) -> None:
    """UniFFI marks a record as a dataclass, but names its fields only in `__init__`."""
    record.__module__, record.__name__, record.__qualname__ = "kwaay", name, name
    record.__annotations__ = dict(record.__init__.__annotations__)
    for method in {"__eq__", "__ne__", "__str__", "__repr__", "__match_args__"} & set(vars(record)):
        delattr(record, method)
    for field in _UNSHOWN & set(record.__annotations__):
        setattr(record, field, dataclasses.field(repr=False))
    dataclasses.dataclass(record, init=False)


def _refuse_pickling(self: object) -> NoReturn:
    raise TypeError(f"cannot pickle a {type(self).__name__}; open or restore it where it is used")
