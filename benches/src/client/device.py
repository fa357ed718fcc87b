"""A device that takes the orders of `parts.rs` through the Python package."""

import asyncio
import sys

import kwaay


def say(text: str) -> None:
    print(text, flush=True)


async def order() -> list[str]:
    return (await asyncio.to_thread(sys.stdin.readline)).split()


def has_left(sent: kwaay.Outgoing) -> None:
    if sent.state == kwaay.Delivery.QUEUED:
        raise SystemExit(f"not sent: {sent.cause}")


async def follow(client: kwaay.Client) -> None:
    async for _ in client.follow():
        say("message")


async def receive(client: kwaay.Client) -> None:
    unread = await client.receive()
    while unread:
        say("\n".join("message" for _ in unread))
        await client.mark_read(*unread)
        unread = await client.unread()


async def main(folder: str) -> None:
    say("done")
    _, name, server, suite = await order()
    client = await kwaay.Client.register(
        folder, name, server=server, suite=kwaay.Suite[suite.upper().replace("-", "_")]
    )
    say("done")
    while words := await order():
        match words:
            case ["send", size, *names]:
                body = b"x" * int(size)
                for sent in await asyncio.gather(*(client.send(to, body) for to in names)):
                    has_left(sent)
            case ["post", size, *names]:
                has_left(await client.send_to_many(names, "team", b"x" * int(size)))
            case ["attach", to, *path]:
                has_left(await client.send(to, b"", attachments=[" ".join(path)]))
            case ["save", *place]:
                for message in await client.receive():
                    for file in message.attachments:
                        await client.download(file, " ".join(place))
            case ["receive"]:
                await receive(client)
            case ["follow"]:
                following = asyncio.create_task(follow(client))
                following.add_done_callback(lambda task: task.cancelled() or task.result())
            case _:
                raise SystemExit(f"no such order: {words}")
        say("done")


asyncio.run(main(sys.argv[1]))
