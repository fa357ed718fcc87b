from concurrent.futures import ThreadPoolExecutor

import pytest

import kwaay
from kwaay import Incoming, Party, ReceiverSecret, SenderSecret, Session, Suite


def write_to(receiver, secret, name, suite=None):
    sender = Party(name, suite)
    return sender.send(sender.sender_prekey(), receiver.peer(), secret.prekey())


@pytest.mark.parametrize("suite", Suite)
def test_a_conversation_survives_export(suite):
    alice, bob = Party("alice", suite), Party("bob", suite)
    secret = bob.receiver_prekey()
    sending = SenderSecret.restore(alice.sender_prekey().export())
    sent = alice.send(sending, bob.peer(), secret.prekey())
    bob, secret = Party.restore(bob.export()), ReceiverSecret.restore(secret.export())
    key = bob.receive(secret, "alice", sent.handshake)
    assert key.peer() == alice.peer()
    number = kwaay.safety_number(bob.peer(), key.peer())
    assert number == kwaay.safety_number(alice.peer(), sent.key.peer())

    hers, his = Session(sent.key), Session(key)
    with pytest.raises(kwaay.InvalidStateError, match="first message"):
        his.encrypt(b"too early")
    message = hers.encrypt(b"hello")
    assert his.decrypt(message) == b"hello"
    with pytest.raises(kwaay.DecryptError):
        his.decrypt(message)
    assert hers.decrypt(Session.restore(his.export()).encrypt(b"hi")) == b"hi"


def test_a_spent_secret_raises():
    alice, bob = Party("alice"), Party("bob")
    sending, receiving, exported = alice.sender_prekey(), bob.receiver_prekey(), bob.sender_prekey()
    sent = alice.send(sending, bob.peer(), receiving.prekey())
    assert bob.receive(receiving, "alice", sent.handshake).export() == sent.key.export()
    exported.export()
    for again in [
        lambda: alice.send(sending, bob.peer(), receiving.prekey()),
        lambda: bob.receive(receiving, "alice", sent.handshake),
        lambda: Session(sent.key),
        receiving.export,
        exported.export,
    ]:
        with pytest.raises(kwaay.SpentError):
            again()


def test_of_many_threads_one_spends_a_secret():
    bob = Party("bob")
    secret = bob.receiver_prekey()
    handshake = write_to(bob, secret, "alice").handshake
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(bob.receive, secret, "alice", handshake) for _ in range(8)]
    assert sum(isinstance(done.exception(), kwaay.SpentError) for done in tries) == 7


def test_what_is_rejected_spends_nothing():
    alice, bob, other = Party("alice"), Party("bob"), Party("other", Suite.PQ512)
    sending, receiving = alice.sender_prekey(), bob.receiver_prekey()
    with pytest.raises(kwaay.RejectedError):
        alice.send(sending, alice.peer(), receiving.prekey())
    with pytest.raises(kwaay.SuiteMismatchError):
        alice.send(sending, other.peer(), other.receiver_prekey().prekey())
    sent = alice.send(sending, bob.peer(), receiving.prekey())
    with pytest.raises(kwaay.RejectedError):
        bob.receive(receiving, "carol", sent.handshake)
    with pytest.raises(kwaay.RejectedError):
        bob.batch_receive(receiving, [Incoming(sender="alice", handshake=b"noise")])
    assert bob.receive(receiving, "alice", sent.handshake).export() == sent.key.export()


def test_a_batch_gives_every_key():
    bob = Party("bob")
    secret = bob.receiver_prekey(shared=True)
    sent = {name: write_to(bob, secret, name) for name in ["alice", "carol"]}
    batch = [Incoming(sender=name, handshake=one.handshake) for name, one in sent.items()]
    keys = bob.batch_receive(secret, [Incoming(sender="dave", handshake=b""), *batch])
    assert {name: key.export() for name, key in keys.items()} == {
        name: one.key.export() for name, one in sent.items()
    }


def test_a_spoiled_batch_gives_no_key_and_no_second_try():
    bob = Party("bob")
    secret = bob.receiver_prekey(shared=True)
    good = Incoming(sender="alice", handshake=write_to(bob, secret, "alice").handshake)
    damaged = bytearray(write_to(bob, secret, "carol").handshake)
    damaged[-1] ^= 1  # In the split-KEM's tag.
    with pytest.raises(kwaay.BatchFailedError):
        bob.batch_receive(secret, [good, Incoming(sender="carol", handshake=bytes(damaged))])
    with pytest.raises(kwaay.SpentError):
        bob.batch_receive(secret, [good])
