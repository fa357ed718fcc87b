"""Each common mistake gets its own exception with a sentence that helps, and loses nothing."""

import pickle

import pytest

import kwaay
from kwaay import Client, Fault


async def test_the_server_is_down(world):
    alice = await world.register("alice")
    world.stop_server()
    with pytest.raises(kwaay.TryLaterError, match=world.url):
        await world.register("bob")
    with pytest.raises(kwaay.TryLaterError):
        await alice.receive()
    sent = await alice.send("bob", "later")
    assert sent.state is kwaay.Delivery.QUEUED
    assert world.url in sent.cause
    assert sent.reason is kwaay.Cause.UNREACHABLE

    world.start_server()
    bob = await world.register("bob")
    await alice.sync()
    assert [message.text for message in await bob.receive()] == ["later"]


async def test_names(world):
    alice = await world.register("alice")
    with pytest.raises(kwaay.UnknownAccountError, match="check the spelling"):
        await alice.send("bbo", "hello")
    with pytest.raises(kwaay.InvalidArgumentError, match="a name cannot contain"):
        await alice.send("bob smith", "hello")
    with pytest.raises(kwaay.AlreadyRegisteredError, match="already set up as alice"):
        await world.register("alice")
    with pytest.raises(kwaay.NameTakenError, match="choose another"):
        await world.register("Alice", folder="other")
    assert (await world.register("alice2", folder="other")).name == "alice2"
    assert (await alice.status()).undelivered == []


async def test_urls(world):
    with pytest.raises(kwaay.InvalidArgumentError, match="is not a URL such as"):
        await world.register("alice", server=world.url.removeprefix("http://"))
    with pytest.raises(kwaay.RefusedError, match="check its URL"):
        await world.register("alice", server=f"{world.url}/typo")
    with pytest.raises(kwaay.InvalidArgumentError, match="authority"):
        await world.register("alice", server=world.url.replace("http", "https"), authority=b"junk")
    alice = await world.register("alice", server=f" {world.url}/\n")
    assert (await alice.status()).server == world.url


async def test_keys(world):
    folder = world.folder / "alice"
    with pytest.raises(kwaay.NoDeviceError, match="register one"):
        await Client.open(folder)
    with pytest.raises(kwaay.InvalidArgumentError, match="32 random bytes"):
        await world.register("alice", key=b"hunter2")
    with pytest.raises(kwaay.InvalidArgumentError, match="not both"):
        await world.register("alice", key=bytes(32), passphrase="right")
    with pytest.raises(TypeError, match="passphrase="):
        await world.register("alice", key="hunter2")
    await world.register("bob", key=bytearray(32))
    assert (await Client.open(world.folder / "bob", key=bytes(32))).name == "bob"
    await world.register("alice", passphrase="right")
    with pytest.raises(kwaay.WrongKeyError, match="does not open this store"):
        await Client.open(folder, passphrase="wrong")
    with pytest.raises(kwaay.WrongKeyError, match="opened with a passphrase"):
        await Client.open(folder)
    assert (await Client.open(folder, passphrase="right")).name == "alice"


async def test_suites_sizes_and_types(world):
    alice = await world.register("alice")
    await world.register("bob", suite=kwaay.Suite.PQ512)
    with pytest.raises(kwaay.SuiteMismatchError, match="pq512 and this device hybrid"):
        await alice.send("bob", "hello")
    with pytest.raises(kwaay.TooLargeError):
        await alice.send("alice", bytes((1 << 20) + 1))
    with pytest.raises(TypeError, match="str or bytes"):
        await alice.send("alice", 5)
    with pytest.raises(TypeError, match=r"mark_read\(\*messages\)"):
        await alice.mark_read(await alice.unread())
    with pytest.raises(TypeError, match=r"kwaay\.Suite\.HYBRID"):
        await world.register("carol", suite="hybrid")
    with pytest.raises(TypeError, match=r"Client\.open"):
        Client("alice")


async def test_each_mistake_has_a_fault_and_queues_nothing(world):
    alice, _ = await world.register("alice"), await world.register("bob")
    await alice.send("alice", "one", id="used")
    missing = world.folder / "missing"
    for call, kind, fault in [
        (alice.send("alice", "two", id="used"), "InvalidArgument", Fault.ID_IN_USE),
        (alice.send("bob", "", content_type="a\nb"), "InvalidArgument", Fault.BAD_CONTENT_TYPE),
        (alice.send("bob", "", attachments=[missing]), "File", Fault.FILE_UNUSABLE),
        (alice.send_to_many([], "team", ""), "InvalidArgument", Fault.NO_RECIPIENTS),
        (alice.send_to_many(["bob"], "a b", ""), "InvalidArgument", Fault.BAD_CONVERSATION),
        (alice.signal(["bob", "carol"], ""), "InvalidArgument", Fault.BAD_CONVERSATION),
        (alice.signal("bob", bytes(5000)), "InvalidArgument", Fault.BAD_SIGNAL),
        (alice.download("junk", missing, print), "InvalidArgument", Fault.BAD_HANDLE),
        (alice.cancel("unknown"), "InvalidArgument", Fault.UNKNOWN_MESSAGE),
        (alice.set_label(1, "x" * 65), "InvalidArgument", Fault.BAD_LABEL),
        (alice.unlink(1), "Link", Fault.LAST_DEVICE),
        (world.register("carol", proxy="ftp://127.0.0.1"), "InvalidArgument", Fault.BAD_PROXY),
    ]:
        with pytest.raises(getattr(kwaay, f"{kind}Error")) as raised:
            await call
        assert raised.value.fault is fault
    with pytest.raises(TypeError, match=r"write \['bob'\]"):
        await alice.send_to_many("bob", "team", "hello")
    with pytest.raises(TypeError, match="must be a list"):
        await alice.send("bob", "hello", attachments="plan.pdf")
    with pytest.raises(TypeError, match="must be str"):
        await alice.send(5, "hello", on_progress=print)
    assert (await alice.status()).undelivered == []


def test_every_generated_error_is_exported():
    kinds = kwaay.KwaayError.__subclasses__()
    assert kinds
    for kind in kinds:
        assert kind.__name__ in kwaay.__all__
        error = pickle.loads(pickle.dumps(kind("why", Fault.BUSY)))
        assert (type(error), str(error), error.fault) == (kind, "why", Fault.BUSY)
