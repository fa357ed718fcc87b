"""The generated client, with Python's own conventions for arguments and loops."""

# mypy: disable-error-code="override"

from __future__ import annotations

import asyncio
import atexit
import inspect
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from ._native import kwaay as native
from ._native.kwaay import (
    Attachment,
    Connection,
    Event,
    Message,
    Outgoing,
    Progress,
    Suite,
    Tick,
    Upload,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Body = str | bytes | bytearray | memoryview
Location = str | os.PathLike[str]

atexit.register(native.before_exit)


class Settings(TypedDict, total=False):
    """The keyword arguments that set up or open a device."""

    server: str | None
    key: bytes | bytearray | None
    passphrase: str | None
    authority: str | bytes | None
    proxy: str | None
    invite: str | None
    suite: Suite | None
    prekeys: int | None
    label: str | None


class Extras(TypedDict, total=False):
    """The keyword arguments of a message."""

    id: str | None
    content_type: str | None
    attachments: Iterable[Location | Upload]
    on_progress: Callable[[Progress], object] | None


class Client(native.Client):
    """One device, from `register`, `join` or `open`.

    Any task or thread may call it, and any call may be cancelled. It holds no lock between calls,
    and needs no closing. Each callback may be async, and runs in the task that gave it.
    """

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("use `await Client.register(...)` or `await Client.open(...)`")

    @classmethod
    async def register(cls, folder: Location, name: str, **settings: Unpack[Settings]) -> Client:
        """Make an identity in `folder` and register `name` with it. If it fails, call it again."""
        return cls._adopt(await super().register(_path(folder), name, _settings(settings)))

    @classmethod
    async def join(cls, folder: Location, name: str, **settings: Unpack[Settings]) -> Client:
        """Ask to join the account `name`. Within an hour, one of its devices must `link` this."""
        return cls._adopt(await super().join(_path(folder), name, _settings(settings)))

    @classmethod
    async def open(cls, folder: Location, **settings: Unpack[Settings]) -> Client:
        """Open the device that is in `folder`. It needs no server."""
        return cls._adopt(await super().open(_path(folder), _settings(settings)))

    @classmethod
    def _adopt(cls, client: native.Client) -> Client:
        client.__class__ = cls
        assert isinstance(client, cls)
        return client

    @property
    def name(self) -> str:
        """Its account."""
        return super().name()

    @property
    def device(self) -> int:
        """Its number in the account."""
        return super().device()

    @property
    def link_code(self) -> str:
        """What a device from `join` shows, for `link` on one that the account already has."""
        return super().link_code()

    def __repr__(self) -> str:
        return f"Client({self.name}/{self.device})"

    async def send(self, to: str, body: Body, **extras: Unpack[Extras]) -> Outgoing:
        """Send up to 1 MiB to every device of the account `to`. Text goes as UTF-8.

        An error means that nothing was queued; if the server is away, the result says queued. With
        an `id` of your own, a call that was cancelled or cut off is safe to repeat.
        """
        return await self._send([to], None, body, **extras)

    async def send_to_many(
        self, to: Iterable[str], conversation: str, body: Body, **extras: Unpack[Extras]
    ) -> Outgoing:
        """`send` to up to 1,000 accounts, under the app's id for their conversation."""
        return await self._send(_list(to, "to"), conversation, body, **extras)

    async def _send(
        self,
        to: list[str],
        conversation: str | None,
        body: Body,
        attachments: Iterable[Location | Upload] = (),
        on_progress: Callable[[Progress], object] | None = None,
        **rest: Any,
    ) -> Outgoing:
        files = [_upload(file) for file in _list(attachments, "attachments")]
        draft = native.Draft(
            to=to, conversation=conversation, body=_body(body), attachments=files, **rest
        )
        return await _metered(lambda meter: self.send_draft(draft, meter), on_progress)

    async def signal(
        self,
        to: str | Iterable[str],
        body: Body,
        *,
        conversation: str | None = None,
        content_type: str | None = None,
    ) -> int:
        """Send an ephemeral message of up to 4 KiB. Tell for how many devices it has left."""
        names = [to] if isinstance(to, str) else list(to)
        draft = native.Draft(
            to=names, conversation=conversation, body=_body(body), content_type=content_type
        )
        return await super().signal(draft)

    async def download(
        self,
        attachment: Attachment | str,
        folder: Location,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Path:
        """Save an attachment, or the one with this handle. If it is cut off, call it again."""
        handle = attachment.handle if isinstance(attachment, Attachment) else attachment
        save = super().download
        return Path(await _metered(lambda meter: save(handle, _path(folder), meter), on_progress))

    async def follow(
        self,
        on_event: Callable[[Event], object] | None = None,
        *,
        on_tick: Callable[[Tick], object] | None = None,
        on_signal: Callable[[Message], object] | None = None,
        on_connection: Callable[[Connection], object] | None = None,
    ) -> AsyncGenerator[Message, None]:
        """Stay online and yield messages as they come, until `stop_following` or the loop is left.

        A message is marked read when the loop asks for the next. After `break`, an exception or a
        crash, it comes again unless you have called `mark_read`.
        """
        callbacks: dict[type, Any] = {
            native.News.NOTICE: on_event,
            native.News.TICKED: on_tick,
            native.News.SIGNAL: on_signal,
            native.News.LINE: on_connection,
        }
        follower: Any = await self.follower(with_ticks=on_tick is not None)
        try:
            while news := await follower.next():
                if news.is_mail():
                    yield news.item
                elif (callback := callbacks[type(news)]) is not None:
                    await _tell(callback, news.item)
        finally:
            follower.stop()

    async def mark_read(self, *messages: Message) -> None:
        """Erase messages that the app has shown or saved, in any order."""
        if not all(isinstance(message, Message) for message in messages):
            raise TypeError("mark_read takes messages; for a list, write mark_read(*messages)")
        keys = [native.MessageKey(sender=m.sender, device=m.device, id=m.id) for m in messages]
        await self.mark_read_by_key(keys)

    async def change_key(
        self,
        *,
        key: bytes | bytearray | None = None,
        passphrase: str | None = None,
        key_file: bool = False,
    ) -> None:
        """Have the store open from now on with `key`, with `passphrase` or with a key file."""
        await super().change_key(_key(key), passphrase, key_file)


async def _tell(callback: Callable[[T], object], news: T) -> None:
    if inspect.isawaitable(result := callback(news)):
        await result


async def _metered(
    call: Callable[[native.Meter | None], Awaitable[T]],
    on_progress: Callable[[Progress], object] | None,
) -> T:
    if on_progress is None:
        return await call(None)
    meter = native.Meter()  # type: ignore[no-untyped-call]
    task = asyncio.ensure_future(call(meter))
    task.add_done_callback(lambda _: meter.finish())
    try:
        while progress := await meter.next():
            await _tell(on_progress, progress)
        return await task
    finally:
        task.cancel()


def _settings(settings: Settings) -> native.Settings:
    if not isinstance(settings.get("suite"), Suite | None):
        raise TypeError(f"suite must be one of {', '.join(f'kwaay.{suite}' for suite in Suite)}")
    given: dict[str, Any] = {**settings, "key": _key(settings.get("key"))}
    if isinstance(pem := settings.get("authority"), bytes):
        given["authority"] = pem.decode(errors="replace")
    return native.Settings(**given)


def _path(path: Location) -> str:
    return os.path.expanduser(os.fsdecode(path))


def _upload(file: Location | Upload) -> Upload:
    fields = vars(file) if isinstance(file, Upload) else {"path": file}
    return Upload(**{**fields, "path": _path(fields["path"])})


def _list(items: Iterable[T], argument: str) -> list[T]:
    if isinstance(items, str | bytes | os.PathLike):
        raise TypeError(f"`{argument}` must be a list; for one, write [{items!r}]")
    return list(items)


def _body(body: Body) -> bytes:
    return body.encode() if isinstance(body, str) else _bytes(body, "a body must be str or bytes")


def _key(key: object) -> bytes | None:
    otherwise = "a key must be 32 bytes; for text, give passphrase= instead"
    return None if key is None else _bytes(key, otherwise)


def _bytes(data: object, otherwise: str) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(otherwise)
    return bytes(data)
