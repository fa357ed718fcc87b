"""The Python half of `bindings/time`."""

import asyncio
import os
import statistics
import tempfile
import time

from world import World

import kwaay


async def main(world):
    alice, bob = await world.register("alice"), await world.register("bob")
    sender, receiver = kwaay.Party("alice"), kwaay.Party("bob")
    secret = receiver.receiver_prekey()
    sent = sender.send(sender.sender_prekey(), receiver.peer(), secret.prekey())
    sending = kwaay.Session(sent.key)
    receiving = kwaay.Session(receiver.receive(secret, "alice", sent.handshake))

    async def client(body):
        await alice.send("bob", body)
        [message] = await bob.receive()
        await bob.mark_read(message)
        return message.body

    async def ratchet(body):
        return receiving.decrypt(sending.encrypt(body))

    for size in [100, 1 << 20]:
        body = os.urandom(size)
        for layer, rounds in [(client, 30), (ratchet, 300)]:
            times = []
            for _ in range(2 * rounds):
                start = time.perf_counter()
                assert await layer(body) == body
                times.append(time.perf_counter() - start)
            median = 1000 * statistics.median(times[rounds:])
            print(f"Python  {layer.__name__:8} {size:8} bytes {median:9.3f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, World(folder) as world:
        asyncio.run(main(world))
