import asyncio
import random

import pytest

import kwaay
from kwaay import Cause, Delivery

CONTENT = random.Random(1).randbytes(600_000)  # Two chunks.


async def test_files_travel_with_progress_and_by_handle(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    photo = world.folder / "photo.png"
    photo.write_bytes(CONTENT)
    files = [photo, kwaay.Upload(path=str(photo), name="../other", media_type="x/y")]
    up, down = [], []
    sent = await alice.send("bob", "look", attachments=files, on_progress=up.append)
    assert sent.state is Delivery.SENT
    assert up[-1].done == up[-1].total == 2 * len(CONTENT)

    [message] = await bob.receive()
    first, second = message.attachments
    assert (first.name, first.media_type, first.length) == ("photo.png", "image/png", len(CONTENT))
    assert (second.name, second.media_type) == ("../other", "x/y")
    assert first.handle not in f"{message} {message!r}"
    await bob.mark_read(message)

    folder = world.folder / "saved"
    saved = [
        await bob.download(first, folder, down.append),
        await bob.download(second.handle, folder),
    ]
    assert [(path.parent, path.read_bytes()) for path in saved] == [(folder, CONTENT)] * 2
    assert down[-1] == kwaay.Progress(done=len(CONTENT), total=len(CONTENT))


async def test_a_cancelled_upload_goes_on_at_the_next_sync_unless_it_is_withdrawn(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    await alice.send("bob", "hello")
    await bob.mark_read(*await bob.receive())
    (file := world.folder / "file").write_bytes(CONTENT)
    for id in ["kept", "withdrawn"]:
        with world.paused_server():
            begun = asyncio.Queue()
            sending = asyncio.ensure_future(
                alice.send("bob", id, id=id, attachments=[file], on_progress=begun.put)
            )
            await begun.get()
            sending.cancel()
            with pytest.raises(asyncio.CancelledError):
                await sending
            assert (await alice.outgoing(id)).reason is Cause.UPLOADING
    assert (await alice.cancel("withdrawn")).state is Delivery.FAILED
    await alice.sync()
    [message] = await bob.receive()
    assert message.text == "kept"
    assert (await bob.download(message.attachments[0], world.folder)).read_bytes() == CONTENT


async def test_a_callback_that_raises_stops_the_download(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    (file := world.folder / "file").write_bytes(CONTENT)
    await alice.send("bob", "", attachments=[file])
    [attachment], folder = (await bob.receive())[0].attachments, world.folder / "saved"
    with world.paused_server(), pytest.raises(ZeroDivisionError):
        await bob.download(attachment, folder, lambda progress: progress.total / progress.done)
    assert not (folder / "file").exists()
    assert await bob.download(attachment, folder) == folder / "file"
