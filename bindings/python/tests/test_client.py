import asyncio
import base64
import multiprocessing
import random
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest

import kwaay
from kwaay import Client, Delivery


def texts(messages):
    return [message.text for message in messages]


async def test_talks_to_the_command_line(world):
    alice = await world.register("alice")
    world.kwaay("bob", "init", "bob")
    largest = random.Random(1).randbytes(1 << 20)
    sent = await alice.send(" Bob ", "grüß dich 🔑")
    await alice.send("bob", bytearray(largest))
    first, second = world.received("bob")
    assert (first["id"], first["from"], first["text"]) == (sent.id, "alice", "grüß dich 🔑")
    assert base64.b64decode(second["data_base64"]) == largest

    world.kwaay("bob", "send", "alice", "a secret")
    world.kwaay("bob", "send", "alice", stdin=largest)
    text, data = await alice.receive()
    assert (text.sender, text.device, text.recipient, text.text) == ("bob", 1, "alice", "a secret")
    assert abs(text.sent_at - datetime.now(timezone.utc)) < timedelta(hours=1)
    assert "a secret" not in f"{text} {text!r}"
    assert (data.body, data.text) == (largest, None)
    assert (await alice.outgoing(sent.id)).state is Delivery.DELIVERED
    assert (await alice.verify("bob")).safety_number[:17] in world.kwaay("bob", "verify", "alice")


async def test_messages_in_hand_lock_nobody_out(world):
    alice = await world.register("alice")
    await alice.send("alice", "note")
    in_hand = await alice.unread()
    assert await asyncio.gather(alice.unread(), alice.receive()) == [in_hand, in_hand]
    assert [line["text"] for line in world.received("alice")] == ["note"]

    await alice.send("alice", "newer")
    await alice.mark_read(*in_hand)
    assert texts(await alice.unread()) == ["newer"]


async def test_marking_out_of_turn_erases_nothing_else(world):
    alice = await world.register("alice")
    for text in "abc":
        await alice.send("alice", text)
    a, b, _ = await alice.unread()
    await alice.mark_read(b)
    assert texts(await alice.unread()) == ["a", "c"]
    await alice.mark_read(a, a)
    reopened = await Client.open(str(world.folder / "alice"))
    assert texts(await reopened.unread()) == ["c"]


async def test_follow_outlasts_the_server_and_marks_only_what_was_handled(world):
    alice = await world.register("alice")
    world.kwaay("bob", "init", "bob")
    world.kwaay("bob", "send", "alice", "before")
    messages = alice.follow()
    assert (await anext(messages)).text == "before"

    world.stop_server()
    waiting = asyncio.ensure_future(anext(messages))
    await asyncio.sleep(0.3)
    world.start_server()
    world.kwaay("bob", "send", "alice", "after")
    assert (await waiting).text == "after"
    await messages.aclose()
    assert texts(await alice.unread()) == ["after"]


async def test_a_changed_identity_is_held_until_accepted(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    before = await alice.verify("bob")
    await bob.delete_account()
    world.kwaay("new", "init", "bob")
    world.kwaay("new", "send", "alice", "held")
    seen = []

    async def on_event(event):
        seen.append(event)
        with pytest.raises(kwaay.WrongSafetyNumberError):
            await alice.accept("bob", before.safety_number)
        await alice.accept("bob", event.contact.safety_number)

    assert (await anext(alice.follow(on_event))).text == "held"
    assert [type(event) for event in seen] == [kwaay.IdentityChanged]
    assert await alice.events() == []


async def test_block_dismiss_and_forget(world):
    alice, _ = await world.register("alice"), await world.register("bob")
    sent = await alice.send("bob", "hello")
    await alice.block("bob")
    with pytest.raises(kwaay.BlockedError):
        await alice.send("bob", "again")
    [event] = await alice.events()
    assert isinstance(event, kwaay.Undelivered)
    assert event.message.state is Delivery.FAILED
    assert await alice.dismiss(sent.id)
    assert await alice.events() == []
    await alice.unblock("bob")
    assert [contact.blocked for contact in await alice.contacts()] == [False]
    await alice.forget("bob")
    assert await alice.contacts() == []


async def test_link_reset_and_unlink(world):
    alice = await world.register("alice")
    laptop = await Client.join(world.folder / "laptop", "alice", server=world.url, prekeys=3)
    with pytest.raises(kwaay.NotLinkedError):
        await laptop.sync()
    assert (await alice.link(laptop.link_code)).number == laptop.device
    await laptop.reset()
    assert (await laptop.pools()).one_time == 3

    world.kwaay("bob", "init", "bob")
    world.kwaay("bob", "send", "alice", "to both")
    assert texts(await alice.receive()) == texts(await laptop.receive()) == ["to both"]
    await alice.unlink(laptop.device)
    assert [device.number for device in (await alice.status()).devices] == [1]
    await laptop.mark_read(*await laptop.unread())
    await laptop.dismiss_all()
    with pytest.raises(kwaay.UnknownDeviceError):
        await anext(laptop.follow())


async def test_any_call_can_be_cancelled_and_made_again(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    cancelled = 0

    async def twice(patience, call):
        nonlocal cancelled
        try:
            await asyncio.wait_for(call(), patience)
        except asyncio.TimeoutError:
            cancelled += 1
        return await call()

    for step in range(12):
        patience, text = 0.0001 * 1.8**step, str(step)
        await twice(patience, lambda text=text: alice.send("bob", text, id=text))
        messages = await twice(patience, bob.receive)
        assert texts(messages) == [text]
        await twice(patience, lambda messages=messages: bob.mark_read(*messages))
    assert cancelled > 0


async def test_a_stalled_event_loop_holds_no_lock(world):
    alice = await world.register("alice")
    syncs = [asyncio.ensure_future(alice.sync()) for _ in range(4)]
    await asyncio.sleep(0.002)
    assert world.received("alice") == []  # It blocks this loop, and needs the work lock.
    await asyncio.gather(*syncs)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_must_open_its_own_client(world):
    alice = asyncio.run(world.register("alice"))

    async def child():
        with pytest.raises(kwaay.InvalidStateError, match="fork"):
            await alice.sync()
        await (await Client.open(world.folder / "alice")).send("alice", "from the child")

    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(child()))
    process.start()
    process.join(60)
    process.kill()
    assert texts(asyncio.run(alice.unread())) == ["from the child"]


EXITING = """
import asyncio, atexit, threading
atexit.register(lambda: print(asyncio.run(client.status()).unread))  # After kwaay's own handler.
import kwaay
client = asyncio.run(kwaay.Client.open("alice"))

async def busy():
    while True:
        await asyncio.gather(*[client.events() for _ in range(8)])

threading.Thread(target=asyncio.run, args=[busy()], daemon=True).start()
asyncio.run(client.events())
"""


def test_python_can_exit_while_calls_are_under_way(world):
    asyncio.run(world.register("alice"))
    for _ in range(10):
        command = [sys.executable, "-c", EXITING]
        assert subprocess.check_output(command, cwd=world.folder, timeout=60) == b"0\n"
