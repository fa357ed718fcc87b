import asyncio
import gc
import multiprocessing
import subprocess
import sys

import pytest
from world import texts

import kwaay
from kwaay import Client

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
forking = multiprocessing.get_context("fork")


def finish(process):
    process.join(60)
    process.kill()
    assert process.exitcode == 0


async def test_a_stalled_event_loop_holds_no_lock(world):
    alice = await world.register("alice")
    syncs = [asyncio.ensure_future(alice.sync()) for _ in range(4)]
    await asyncio.sleep(0.002)
    assert world.received("alice") == []  # It blocks this loop, and needs the store.
    await asyncio.gather(*syncs)


def test_a_forked_child_must_open_its_own_client(world):
    alice = asyncio.run(world.register("alice"))

    async def child():
        with pytest.raises(kwaay.InvalidStateError, match="fork"):
            await alice.sync()
        await (await Client.open(world.folder / "alice")).send("alice", "from the child")

    process = forking.Process(target=lambda: asyncio.run(child()))
    process.start()
    finish(process)
    assert texts(asyncio.run(alice.unread())) == ["from the child"]


def test_a_child_that_drops_its_inheritance_leaves_the_parent_whole(world):
    clients = {name: asyncio.run(world.register(name)) for name in ["alice", "bob"]}
    asyncio.run(clients["alice"].send("bob", "before"))

    def child():
        clients.clear()
        gc.collect()

    process = forking.Process(target=child)
    process.start()
    finish(process)
    sent = asyncio.run(asyncio.wait_for(clients["alice"].send("bob", "after"), 20))
    assert sent.state is kwaay.Delivery.SENT
    assert [line["text"] for line in world.received("bob")] == ["before", "after"]
    world.kwaay("alice", "receive")
    assert asyncio.run(clients["alice"].outgoing(sent.id)).state is kwaay.Delivery.DELIVERED


def test_a_child_keeps_what_it_writes_after_the_parent_has_closed(world):
    clients = [asyncio.run(world.register("alice"))]
    step = forking.Barrier(2, timeout=60)

    def child():
        clients.append(asyncio.run(Client.open(world.folder / "alice")))
        step.wait()
        step.wait()
        asyncio.run(clients[-1].send("alice", "from the child"))

    process = forking.Process(target=child)
    process.start()
    step.wait()
    clients.clear()
    gc.collect()
    step.wait()
    finish(process)
    assert [line["text"] for line in world.received("alice")] == ["from the child"]


EXITING = """
import asyncio, atexit, threading
atexit.register(lambda: print(asyncio.run(client.status()).unread))  # After kwaay's own handler.
import kwaay
client = asyncio.run(kwaay.Client.open("alice"))

async def follow():
    async for _ in client.follow():
        pass

async def busy():
    following = asyncio.ensure_future(follow())
    while True:
        await asyncio.gather(*[client.events() for _ in range(8)])

threading.Thread(target=asyncio.run, args=[busy()], daemon=True).start()
asyncio.run(client.events())
"""


def test_python_can_exit_while_calls_are_under_way(world):
    asyncio.run(world.register("alice"))
    for _ in range(5):
        command = [sys.executable, "-c", EXITING]
        assert subprocess.check_output(command, cwd=world.folder, timeout=60) == b"0\n"
