import asyncio
import contextlib

import pytest
from world import texts

import kwaay
from kwaay import Client, Delivery, Fault


async def drain(messages):
    return [message.text async for message in messages]


async def test_follow_outlasts_the_server_and_marks_only_what_was_handled(world):
    alice = await world.register("alice")
    world.kwaay("bob", "init", "bob")
    world.kwaay("bob", "send", "alice", "before")
    changes = asyncio.Queue()
    messages = alice.follow(on_connection=changes.put)
    assert (await anext(messages)).text == "before"

    world.stop_server()
    waiting = asyncio.ensure_future(anext(messages))
    lost = await changes.get()
    assert not lost.online
    assert lost.fault in {Fault.CANNOT_CONNECT, Fault.CONNECTION_LOST}
    world.start_server()
    assert (await changes.get()).online
    world.kwaay("bob", "send", "alice", "after")
    assert (await waiting).text == "after"
    await messages.aclose()
    assert texts(await alice.unread()) == ["after"]


async def test_a_bot_answers_and_ticks_have_a_callback_of_their_own(world):
    alice, bot = await world.register("alice"), await world.register("bot")
    answered, ticks, events = asyncio.Queue(), asyncio.Queue(), []

    async def echo():
        async for message in bot.follow(events.append, on_tick=ticks.put):
            await answered.put(await bot.send(message.sender, message.text.upper()))

    echoing = asyncio.ensure_future(echo())
    await alice.send("bot", "hello")
    answer = await answered.get()
    assert texts(await alice.receive()) == ["HELLO"]
    while (tick := await ticks.get()).state is not Delivery.DELIVERED:
        pass
    assert (tick.id, tick.recipient, tick.author, tick.reason) == (answer.id, "alice", 1, None)
    bot.stop_following()
    await echoing
    assert events == await bot.unread() == []


async def test_a_stop_leaves_the_rest_unread_and_a_later_loop_runs(world):
    alice = await world.register("alice")
    for text in "abc":
        await alice.send("alice", text)
    for expected in [["b", "c"], ["c"]]:
        async for _ in alice.follow():
            alice.stop_following()
        assert texts(await alice.unread()) == expected


@pytest.mark.parametrize("way", ["break", "raise", "cancel", "stop"])
async def test_the_device_goes_offline_when_the_loop_ends(world, way):
    alice, bob = await world.register("alice"), await world.register("bob")
    await alice.send("bob", "first")
    handled = asyncio.Event()

    async def follow():
        async for _ in bob.follow():
            handled.set()
            if way == "break":
                break
            if way == "raise":
                raise LookupError

    following = asyncio.ensure_future(follow())
    await handled.wait()
    if way == "cancel":
        following.cancel()
    if way == "stop":
        bob.stop_following()
    with contextlib.suppress(LookupError, asyncio.CancelledError):
        await following
    await bob.mark_read(*await bob.unread())

    await alice.send("bob", "second")
    await asyncio.sleep(0.5)
    assert await bob.unread() == []
    assert texts(await bob.receive()) == ["second"]


async def test_signals_reach_a_follower_and_are_not_stored(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    assert await alice.signal("bob", "no session yet") == 0
    await alice.send("bob", "hello")
    await bob.mark_read(*await bob.receive())
    await alice.sync()

    signals = asyncio.Queue()
    following = asyncio.ensure_future(drain(bob.follow(on_signal=signals.put)))
    assert await alice.signal("bob", b"", content_type="typing") == 1
    assert await alice.signal(["bob"], "in a group", conversation="team") == 1
    first, second = await signals.get(), await signals.get()
    assert (first.sender, first.content_type) == ("alice", "typing")
    assert (second.conversation, second.text) == ("team", "in a group")
    bob.stop_following()
    assert await following == []


async def test_follow_waits_for_the_link_and_ends_at_the_unlink(world):
    phone = await world.register("alice")
    laptop = await Client.join(world.folder / "laptop", "alice", server=world.url)
    changes = asyncio.Queue()
    following = asyncio.ensure_future(drain(laptop.follow(on_connection=changes.put)))
    assert (await changes.get()).fault is Fault.NOT_LINKED
    await phone.link(laptop.link_code)
    assert (await changes.get()).online
    await phone.unlink(laptop.device)
    with pytest.raises(kwaay.UnknownDeviceError) as raised:
        await following
    assert raised.value.fault is Fault.UNLINKED
