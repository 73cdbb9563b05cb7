"""Each file here has a cluster of its own, and each test a namespace that must leave nothing on the node."""

import pytest

from .cluster import Cluster, obstacle, until
from .pods import SCHEDULER, Space, leftovers
from .three_ways import VALUES


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A pod that never starts shows only as a time-out, and the cluster that knows why is about to go."""
    report = yield
    if report.failed and call.when == "call" and (space := item.funcargs.get("space")):
        report.sections += space.state().items()
    return report


@pytest.fixture(scope="module")
def make_cluster():
    if why := obstacle():
        pytest.skip(why)
    made = []

    def make(**settings):
        made.append(Cluster(resync="10s", **settings))
        binding = ["create", "clusterrolebinding", "scheduler", "--clusterrole=edit", f"--user={SCHEDULER}"]
        made[-1].run("kubectl", *binding, "--user=author")
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()


@pytest.fixture(scope="module")
def cluster(make_cluster):
    made = make_cluster()
    made.install(VALUES)
    return made


@pytest.fixture
def space(cluster):
    made = Space(cluster)
    yield made
    made.close()
    try:
        until("its pods' partitions have gone", lambda: not leftovers(cluster))
    except TimeoutError:
        pytest.fail(f"left behind: {leftovers(cluster)}")
