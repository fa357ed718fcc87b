"""The generated classes behave as Python's own do."""

import copy
import dataclasses
import pickle

import pytest

import kwaay


async def test_a_message_is_a_dataclass_that_keeps_its_content_out_of_logs(world):
    alice = await world.register("alice")
    await alice.send("alice", "a secret", id="one")
    [message] = await alice.unread()
    fields = dataclasses.asdict(message)
    assert (fields["id"], fields["body"], fields["members"]) == ("one", b"a secret", [])
    assert kwaay.Message(**fields) == pickle.loads(pickle.dumps(message)) == message
    assert message not in [None, "one", dataclasses.replace(message, id="two")]
    assert str(message) == repr(message)
    assert repr(message).startswith("Message(id='one', sender='alice', device=1, ")
    assert "secret" not in repr(message)


async def test_records_nest_and_match(world):
    alice = await world.register("alice")
    await alice.send_to_many(["nobody"], "team", "hello")
    status = dataclasses.asdict(await alice.status())
    assert status["undelivered"][0]["members"][0]["name"] == "nobody"
    [event] = await alice.events()
    assert repr(event).startswith("Undelivered(message=Outgoing(id='")
    assert copy.deepcopy(event) == pickle.loads(pickle.dumps(event)) != kwaay.Restored()
    match event:
        case kwaay.Undelivered(kwaay.Outgoing(reason=kwaay.Cause.UNKNOWN_ACCOUNT)):
            pass
        case _:
            pytest.fail(repr(event))


def test_every_event_is_exported():
    assert {kind.__name__ for kind in kwaay.Event.__subclasses__()} <= set(kwaay.__all__)


def test_objects_are_shared_and_never_copied():
    party = kwaay.Party("alice")
    assert copy.copy(party) is copy.deepcopy(party) is party
    assert len({party.peer(), party.peer()}) == 1
    with pytest.raises(TypeError, match="cannot pickle a Party"):
        pickle.dumps(party)
