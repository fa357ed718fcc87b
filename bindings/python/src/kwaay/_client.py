"""The generated client, with Python's own conventions for arguments and loops."""

from __future__ import annotations

import atexit
import inspect
import os
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING, Any, TypedDict

from ._native import kwaay as native
from ._native.kwaay import Contact, Device, Event, Message, Outgoing, Pools, Status, Suite

if TYPE_CHECKING:
    from typing_extensions import Unpack

atexit.register(native.before_exit)


class Settings(TypedDict, total=False):
    """The keyword arguments that set up or open a device.

    With neither `key` nor `passphrase`, the store's key is kept in a file beside it.
    """

    server: str | None
    """The server's URL, which is remembered. Plain `http://` is for loopback only."""
    key: bytes | bytearray | None
    """32 random bytes that protect the store, such as a key from the system's keychain."""
    passphrase: str | None
    """A passphrase that protects the store."""
    authority: str | bytes | None
    """The certificate, in PEM, of a private authority to trust for the server."""
    invite: str | None
    """What the server asks of a new account: an invite code, or the app's own login token."""
    suite: Suite | None
    """The suite of a new device: hybrid unless set."""
    prekeys: int | None
    """How many one-time prekeys a new device keeps on the server: 32 unless set."""


class Client:
    """One device, from `register`, `join` or `open`.

    Any task or thread may call it, and any call may be cancelled. It holds no lock between calls,
    and needs no closing.
    """

    def __init__(self, inner: native.Client) -> None:
        if not isinstance(inner, native.Client):
            raise TypeError("use `await Client.register(...)` or `await Client.open(...)`")
        self._inner = inner

    @classmethod
    async def register(
        cls, folder: str | os.PathLike[str], name: str, **settings: Unpack[Settings]
    ) -> Client:
        """Make an identity in `folder` and register `name` with it. If it fails, call it again."""
        return cls(await native.Client.register(_path(folder), name, _settings(settings)))

    @classmethod
    async def join(
        cls, folder: str | os.PathLike[str], name: str, **settings: Unpack[Settings]
    ) -> Client:
        """Ask to join the account `name`. Within an hour, one of its devices must `link` this."""
        return cls(await native.Client.join(_path(folder), name, _settings(settings)))

    @classmethod
    async def open(cls, folder: str | os.PathLike[str], **settings: Unpack[Settings]) -> Client:
        """Open the device that is in `folder`. It needs no server."""
        return cls(await native.Client.open(_path(folder), _settings(settings)))

    @property
    def name(self) -> str:
        """Its account."""
        return self._inner.name()

    @property
    def device(self) -> int:
        """Its number in the account."""
        return self._inner.device()

    @property
    def link_code(self) -> str:
        """What a device from `join` shows, for `link` on one that the account already has."""
        return self._inner.link_code()

    def __repr__(self) -> str:
        return f"Client({self.name}/{self.device})"

    async def send(
        self, to: str, body: str | bytes | bytearray | memoryview, *, id: str | None = None
    ) -> Outgoing:
        """Send up to 1 MiB to every device of the account `to`. Text goes as UTF-8.

        An error means that nothing was queued; if the server is away, the result says queued. With
        an `id` of your own, a call that was cancelled or cut off is safe to repeat.
        """
        data = body.encode() if isinstance(body, str) else body
        return await self._inner.send(to, _bytes(data, "a body must be str or bytes"), id)

    async def outgoing(self, id: str) -> Outgoing | None:
        """How far a message from the last 90 days has got."""
        return await self._inner.outgoing(id)

    async def follow(
        self, on_event: Callable[[Event], object] | None = None
    ) -> AsyncGenerator[Message, None]:
        """Stay online and yield messages as they come, through any outage of the server.

        A message is marked read when the loop asks for the next. After `break`, an exception or a
        crash, it comes again unless you have called `mark_read`. `on_event`, which may be async,
        is called once for each new event.
        """
        follower = native.Follower(self._inner)
        while True:
            update = await follower.next()
            for event in update.events:
                if on_event and inspect.isawaitable(result := on_event(event)):
                    await result
            for message in update.messages:
                yield message
                await self.mark_read(message)

    async def receive(self) -> list[Message]:
        """`sync`, then `unread`."""
        return await self._inner.receive()

    async def sync(self) -> None:
        """Fetch and open mail, send receipts, resend, and refill prekeys."""
        await self._inner.sync()

    async def unread(self) -> list[Message]:
        """The oldest unread messages, up to about 1,000 or 4 MiB. They stay until `mark_read`."""
        return await self._inner.unread()

    async def mark_read(self, *messages: Message) -> None:
        """Erase messages that the app has shown or saved.

        One that is marked ahead of older ones is hidden at once, and erased when they are too.
        """
        if not all(isinstance(message, Message) for message in messages):
            raise TypeError("mark_read takes messages; for a list, write mark_read(*messages)")
        await self._inner.mark_read(list(messages))

    async def wait(self) -> None:
        """Return when there may be something to `receive`, or after 25 seconds."""
        await self._inner.wait()

    async def events(self) -> list[Event]:
        """What the user must know or decide."""
        return await self._inner.events()

    async def dismiss(self, id: str) -> bool:
        """Stop listing a failed or unconfirmed message. Tell whether there was one with this id."""
        return await self._inner.dismiss(id)

    async def dismiss_all(self) -> None:
        """Stop listing every failed or unconfirmed message, and `Restored`."""
        await self._inner.dismiss_all()

    async def contacts(self) -> list[Contact]:
        """Every contact, as the store has them."""
        return await self._inner.contacts()

    async def verify(self, name: str) -> Contact:
        """A contact with its safety number, after asking the server for its present identity."""
        return await self._inner.verify(name)

    async def accept(self, name: str, safety_number: str) -> None:
        """Accept a contact's changed identity, given the safety number that the user was shown."""
        await self._inner.accept(name, safety_number)

    async def block(self, name: str) -> None:
        """Drop all that comes from an account. Messages that are under way to it fail."""
        await self._inner.block(name)

    async def unblock(self, name: str) -> None:
        """Undo `block`."""
        await self._inner.unblock(name)

    async def forget(self, name: str) -> None:
        """Drop a contact's pinned identity, so that the next one seen is trusted as the first."""
        await self._inner.forget(name)

    async def link(self, code: str) -> Device:
        """Add the device that shows `code` to this account."""
        return await self._inner.link(code)

    async def unlink(self, device: int) -> None:
        """Remove a device from this account. It gets nothing more."""
        await self._inner.unlink(device)

    async def status(self) -> Status:
        """This device's state. It needs no server."""
        return await self._inner.status()

    async def pools(self) -> Pools:
        """Ask the server what is left of this device's prekeys."""
        return await self._inner.pools()

    async def reset(self) -> None:
        """Drop every prekey secret and session, as after a restore. Conversations resume."""
        await self._inner.reset()

    async def delete_account(self) -> None:
        """Remove this account and its mail from the server, and free its name."""
        await self._inner.delete_account()


def _path(folder: str | os.PathLike[str]) -> str:
    return os.path.expanduser(os.fsdecode(folder))


def _settings(settings: Settings) -> native.Settings:
    if not isinstance(settings.get("suite"), Suite | None):
        raise TypeError(f"suite must be one of {', '.join(f'kwaay.{suite}' for suite in Suite)}")
    given: dict[str, Any] = dict(settings)
    if (key := settings.get("key")) is not None:
        given["key"] = _bytes(key, "a key must be 32 bytes; for text, give passphrase= instead")
    if isinstance(pem := settings.get("authority"), bytes):
        given["authority"] = pem.decode(errors="replace")
    return native.Settings(**given)


def _bytes(data: object, otherwise: str) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(otherwise)
    return bytes(data)
