import asyncio
import functools
import inspect

import pytest
from world import World


@pytest.fixture
def world(tmp_path):
    with World(tmp_path) as world:
        yield world


def pytest_itemcollected(item):
    """Run each async test in a loop of its own, so that a deadlock is a failure."""
    test = item.obj
    if inspect.iscoroutinefunction(test):
        item.obj = functools.wraps(test)(
            lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 120))
        )
