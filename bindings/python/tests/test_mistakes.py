"""Each common mistake gets its own exception with a sentence that helps, and loses nothing."""

import pickle

import pytest

import kwaay
from kwaay import Client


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


def test_every_generated_error_is_exported():
    kinds = kwaay.KwaayError.__subclasses__()
    assert kinds
    for kind in kinds:
        assert kind.__name__ in kwaay.__all__
        assert type(pickle.loads(pickle.dumps(kind("why")))) is kind
