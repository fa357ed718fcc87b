"""A real server on loopback, the Rust command line, and a folder for devices."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import kwaay

ROOT = Path(__file__).resolve().parents[3]
PROGRAMS = ROOT / "target/bindings/bin"


def texts(messages):
    return [message.text for message in messages]


class World:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.url = "http://127.0.0.1:0"

    def __enter__(self):
        self.start_server()
        return self

    def __exit__(self, *_):
        self.stop_server()

    def start_server(self):
        address = self.url.removeprefix("http://")
        command = [PROGRAMS / "kwaay-server", "serve", "--listen", address, "--database", "db"]
        with (self.folder / "server.log").open("a") as log:
            self.server = subprocess.Popen(
                command, cwd=self.folder, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.url = self.server.stdout.readline().removeprefix("listening on ").strip()
        assert self.url, (self.folder / "server.log").read_text()

    def stop_server(self):
        self.server.kill()
        self.server.wait()
        self.server.stdout.close()

    @contextlib.contextmanager
    def paused_server(self):
        self.server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.send_signal(signal.SIGCONT)

    async def register(self, name, folder=None, **settings):
        settings = {"server": self.url, "prekeys": 2, **settings}
        return await kwaay.Client.register(self.folder / (folder or name), name, **settings)

    async def link(self, approver, folder, **settings):
        """A new device of the approver's account, before its first sync."""
        path = self.folder / folder
        device = await kwaay.Client.join(path, approver.name, server=self.url, **settings)
        await approver.link(device.link_code)
        return device

    def kwaay(self, home, *words, stdin=b""):
        """Run the command line as the device in the folder `home`."""
        command = [PROGRAMS / "kwaay", "--home", self.folder / home, "--server", self.url, *words]
        return subprocess.check_output(command, input=stdin, timeout=60).decode()

    def received(self, home):
        return [json.loads(line) for line in self.kwaay(home, "receive", "--json").splitlines()]
