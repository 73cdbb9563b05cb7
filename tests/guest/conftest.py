import itertools

import pytest

from support import gpu
from support.pages import Pages


@pytest.fixture
def make_pages(driver_env, short_dir, start_agent):
    """Makes a partition on the first GPU by hand, with no daemon."""
    uuids = start_agent(driver_env).call(gpu.nvml_uuids)
    numbers = itertools.count()
    return lambda limit=4 * gpu.GiB, **options: Pages(short_dir / f"pages{next(numbers)}", uuids[:1], limit, **options)


@pytest.fixture
def pages(make_pages):
    return make_pages()


@pytest.fixture
def guest(pages, driver_env, start_agent):
    """An agent in `pages` with a current context."""
    agent = start_agent(driver_env | pages.env)
    agent.call(gpu.start)
    return agent
