import shutil
from datetime import datetime, timedelta, timezone

import pytest
from world import texts

import kwaay
from kwaay import Cause, Client, Delivery, Fault


async def test_a_changed_identity_is_held_until_accepted(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    before = await alice.verify("bob")
    await alice.mark_verified("bob", before.safety_number)
    await bob.delete_account()
    world.kwaay("new", "init", "bob")
    world.kwaay("new", "send", "alice", "held")
    seen = []

    async def on_event(event):
        seen.append(event)
        with pytest.raises(kwaay.WrongSafetyNumberError):
            await alice.accept("bob", before.safety_number)
        with pytest.raises(kwaay.InvalidStateError) as raised:
            await alice.mark_verified("bob", event.contact.safety_number)
        assert raised.value.fault is Fault.NOT_ACCEPTED
        await alice.accept("bob", event.contact.safety_number)

    assert (await anext(alice.follow(on_event))).text == "held"
    assert [type(event) for event in seen] == [kwaay.IdentityChanged]
    assert (seen[0].contact.was_verified, seen[0].contact.waiting) == (True, 0)
    assert await alice.events() == []
    [contact] = await alice.contacts()
    assert (contact.verified, contact.written) == (False, False)


async def test_block_dismiss_and_forget(world):
    alice, _ = await world.register("alice"), await world.register("bob")
    sent = await alice.send("bob", "hello")
    await alice.block("bob")
    with pytest.raises(kwaay.BlockedError):
        await alice.send("bob", "again")
    [event] = await alice.events()
    assert isinstance(event, kwaay.Undelivered)
    assert (event.message.state, event.message.reason) == (Delivery.UNCONFIRMED, Cause.BLOCKED)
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
    await laptop.sync()
    await alice.sync()
    await laptop.sync()
    await laptop.reset()
    assert (await laptop.pools()).one_time == 3

    world.kwaay("bob", "init", "bob")
    world.kwaay("bob", "send", "alice", "to both")
    assert texts(await alice.receive()) == texts(await laptop.receive()) == ["to both"]
    await alice.unlink(laptop.device)
    assert [device.number for device in (await alice.status()).devices] == [1]
    with pytest.raises(kwaay.UnknownDeviceError):
        await laptop.sync()


async def test_pools_start_small(world):
    alice = await world.register("alice", prekeys=None)
    assert await alice.pools() == kwaay.Pools(one_time=4, shared=4, sender=2, one_time_target=4)


async def test_trust_labels_and_links_reach_the_other_devices(world):
    phone, bob = await world.register("alice", label="Phone"), await world.register("bob")
    await phone.send("bob", "hello")
    await phone.mark_verified("bob", (await phone.verify("bob")).safety_number)
    laptop = await world.link(phone, "laptop", label="Laptop")
    await laptop.sync()
    [contact] = await laptop.contacts()
    assert (contact.name, contact.verified, contact.written) == ("bob", True, True)

    await phone.send("bob", "copied")
    *_, copy = await laptop.receive()
    assert (copy.recipient, copy.recipient_code) == ("bob", (await bob.status()).account_code)

    await laptop.dismiss_all()
    tablet = await world.link(phone, "tablet")
    await phone.set_label(tablet.device, "Tablet")
    await laptop.sync()
    devices = {device.label: device for device in (await laptop.status()).devices}
    linked_by = {label: device.linked_by for label, device in devices.items()}
    assert linked_by == {"Phone": None, "Laptop": 1, "Tablet": 1}
    assert abs(devices["Tablet"].linked_at - datetime.now(timezone.utc)) < timedelta(hours=1)
    assert await laptop.events() == [kwaay.DeviceLinked(devices["Tablet"])]
    await laptop.dismiss_all()
    await phone.unlink(tablet.device)
    await laptop.sync()
    [event] = await laptop.events()
    assert (type(event), event.device.number) == (kwaay.DeviceUnlinked, tablet.device)


async def test_what_an_unlinked_device_left_can_be_resent(world):
    phone, bob = await world.register("alice"), await world.register("bob")
    laptop = await world.link(phone, "laptop")
    await laptop.sync()
    sent = await laptop.send("bob", "from the laptop")
    await phone.unlink(laptop.device)
    assert (await phone.outgoing(sent.id)).reason is Cause.SENDER_UNLINKED
    assert [message.id for message in await phone.resend_from(laptop.device)] == [sent.id]
    assert texts(await bob.receive()) == ["from the laptop"]


async def test_a_device_can_go_on_without_its_account(world):
    phone, bob = await world.register("alice"), await world.register("bob")
    laptop = await world.link(phone, "laptop")
    await laptop.reset()  # It can no longer open the pins that the phone has sent.
    await laptop.unlink(phone.device)
    await bob.send("alice", "held")
    assert await laptop.receive() == []
    assert kwaay.AwaitingAccount() in await laptop.events()
    await laptop.proceed_without_account()
    assert texts(await laptop.receive()) == ["held"]


async def test_a_copied_folder_is_noticed(world):
    world.kwaay("alice", "init", "alice")
    shutil.copytree(world.folder / "alice", world.folder / "restored")
    assert await (await Client.open(world.folder / "restored")).events() == [kwaay.Restored()]
