"""Fixtures that give a test real servers, and fail it if one of them does not end cleanly."""

import os
import time
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("harness")

from harness import SHARED_DATA, TINY, BareLlama, Kvseal, Postgres  # noqa: E402
from harness.server import LOG_TAIL  # noqa: E402
from root_keepers import Vault  # noqa: E402

ON_POSTGRES = os.environ.get("KVSEAL_TEST_DATABASE") == "postgres"
# Started last, these would keep one worker busy long after the others had finished.
LONGEST = ("power_cuts", "fleet_chaos", "fleet_rolling", "packages", "crashes", "load", "drill")
DAY_S, LONGEST_TEST_S = 86400, 90


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONGEST)


def pytest_runtest_setup(item):
    if ON_POSTGRES and item.get_closest_marker("single_node"):
        pytest.skip("it is about a single node's files")
    # Budgets and usage begin anew at midnight UTC, which must not fall inside a test.
    if (left_s := -time.time() % DAY_S) < LONGEST_TEST_S:
        time.sleep(left_s + 1)


@pytest.fixture(scope="session", autouse=ON_POSTGRES)
def fleets_of_one():
    """Each Kvseal keeps its state in a new PostgreSQL database, and its root in Vault."""
    with Postgres().start() as postgres, Vault().start() as vault:
        Kvseal.elsewhere = lambda server: {
            "state": postgres.database(),
            "root": vault.mount().settings(server),
        }
        yield


@pytest.fixture
def own():
    """own(server) closes it after the test, and shows its log if the test failed."""
    with ExitStack() as stack:

        def adopt(server):
            stack.enter_context(server)
            stack.callback(lambda: print(f"--- {server.url}\n{server.log()[-LOG_TAIL:]}"))
            return server

        yield adopt


@pytest.fixture
def configure(own):
    """configure(**settings) gives a Kvseal with its settings written, not yet started."""
    return lambda **settings: own(Kvseal(**settings))


@pytest.fixture
def serve(configure):
    """serve(**settings) gives a healthy Kvseal."""
    return lambda **settings: configure(**settings).start()


@pytest.fixture
def kvseal(serve):
    """A healthy Kvseal with the model "tiny", two slots, and memory and disk tiers."""
    return serve()


@pytest.fixture
def bare_llama(own):
    """bare_llama(*flags, file=TINY) gives a healthy llama-server."""
    return lambda *flags, file=TINY: own(BareLlama()).start(file, "--threads", "1", *flags)


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public test data is not at {SHARED_DATA}")
    return SHARED_DATA
