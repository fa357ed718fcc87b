"""Every Python block in the README and the docs is a whole program, which runs and type-checks."""

import re
import subprocess
import sys

import pytest
from world import ROOT

BLOCKS = {
    re.sub(r"\W", "_", f"{page.stem}_{number}"): block
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
    for number, block in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M), 1
    )
}


def python(folder, *words):
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_runs(world, name):
    done = python(world.folder, "-c", BLOCKS[name].replace("http://127.0.0.1:8470", world.url))
    assert "Hello" in done.stdout
    assert done.stderr == ""


def test_the_installed_types_pass_the_blocks_and_catch_mistakes(tmp_path):
    for name, block in BLOCKS.items():
        (tmp_path / f"{name}.py").write_text(block, "utf-8")
    # mypy fails on an ignore that is not needed.
    (tmp_path / "mistakes.py").write_text("""
import kwaay
async def mistakes(client: kwaay.Client) -> int:
    await client.send("bob", 5)  # type: ignore[arg-type]
    await kwaay.Client.open("folder", password="x")  # type: ignore[call-arg]
    kwaay.Party("bob").receive("secret", "alice", b"")  # type: ignore[arg-type]
    await client.send("bob", "", attach=["file"])  # type: ignore[call-arg]
    await client.mark_verified("bob")  # type: ignore[call-arg]
    return (await client.receive())[0].sender  # type: ignore[return-value]
""")
    python(tmp_path, "-m", "mypy", "--check-untyped-defs", "--warn-unused-ignores", ".")


def test_a_first_message_takes_at_most_15_lines():
    rust = (ROOT / "kwaay-client/examples/first_message.rs").read_text().split("\n\n", 1)[1]
    assert rust in (ROOT / "docs/integration.md").read_text("utf-8")
    assert len(rust.splitlines()) <= 15
    assert len(BLOCKS["integration_1"].splitlines()) <= 15
