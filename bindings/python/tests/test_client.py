import asyncio
import base64
import random
from datetime import datetime, timedelta, timezone

import pytest
from world import texts

import kwaay
from kwaay import Cause, Client, Delivery, Fault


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


async def test_many_sends_at_once_all_arrive(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    sent = await asyncio.gather(*[alice.send("bob", str(number)) for number in range(200)])
    assert {message.state for message in sent} == {Delivery.SENT}
    assert sorted(map(int, texts(await bob.receive()))) == list(range(200))


async def test_a_post_to_many_has_a_state_for_each_member(world):
    alice, bob, carol = [await world.register(name) for name in ["alice", "bob", "carol"]]
    names = iter([" Bob", "carol", "nobody", "bob", "alice"])
    sent = await alice.send_to_many(names, "team", "**Hello**", content_type="text/markdown")
    assert sent.conversation == "team"
    assert [(member.name, member.state, member.reason) for member in sent.members] == [
        ("bob", Delivery.SENT, None),
        ("carol", Delivery.SENT, None),
        ("nobody", Delivery.FAILED, Cause.UNKNOWN_ACCOUNT),
    ]
    for member in [bob, carol]:
        [message] = await member.receive()
        assert (message.text, message.content_type) == ("**Hello**", "text/markdown")
        assert (message.conversation, message.members) == ("team", ["bob", "carol", "nobody"])


async def test_a_queued_message_is_cancelled_or_flushed(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    await alice.send("bob", "first")
    world.stop_server()
    regretted, kept = await alice.send("bob", "regretted"), await alice.send("bob", "kept")
    cancelled = await alice.cancel(regretted.id)
    assert (cancelled.state, cancelled.reason) == (Delivery.FAILED, Cause.CANCELLED)
    world.start_server()
    await alice.flush()
    assert texts(await bob.receive()) == ["first", "kept"]
    with pytest.raises(kwaay.InvalidStateError) as raised:
        await alice.cancel(kept.id)
    assert raised.value.fault is Fault.NOT_QUEUED


async def test_the_list_of_events_can_be_bounded(world):
    alice = await world.register("alice")
    sent = [await alice.send_to_many(["nobody"], "team", "hello") for _ in range(3)]
    newest = await alice.events_up_to(1)
    assert ([event.message.id for event in newest.events], newest.omitted) == ([sent[2].id], 2)


async def test_the_key_changes(world):
    alice, folder = await world.register("alice"), world.folder / "alice"
    await alice.send("alice", "note")
    old = {}
    for new in [{"passphrase": "right"}, {"key": bytearray(range(32))}, {}]:
        await alice.change_key(**new or {"key_file": True})
        with pytest.raises(kwaay.WrongKeyError):
            await Client.open(folder, **old)
        assert texts(await (await Client.open(folder, **new)).unread()) == ["note"]
        old = new
    for unclear in [{"passphrase": None}, {"passphrase": "right", "key_file": True}]:
        with pytest.raises(kwaay.InvalidArgumentError, match="give one of"):
            await alice.change_key(**unclear)


async def test_calls_go_to_the_proxy(world):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as listener:
        proxy = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        with pytest.raises(kwaay.TryLaterError) as raised:
            await world.register("alice", server=world.url.replace("http", "https"), proxy=proxy)
    assert raised.value.fault is Fault.PROXY
    assert asked[0].startswith(b"CONNECT " + world.url.removeprefix("http://").encode())


async def test_the_compact_suite(world):
    alice = await world.register("alice", suite=kwaay.Suite.COMPACT)
    world.kwaay("bob", "init", "bob", "--suite", "compact")
    world.kwaay("bob", "send", "alice", "small")
    assert texts(await alice.receive()) == ["small"]
