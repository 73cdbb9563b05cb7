"""The operator's say in where partitions go, and in what they may not have."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from daemon.steps import configure, hold, the_line
from support import gpu
from support.gpu import GiB, MiB


def unreserved(tranche):
    return [item["status"]["memoryUnreservedBytes"] for item in tranche.get("gpus")]


@pytest.mark.parametrize(("config", "indices"), [("", [0, 0, 0, 0]), ("placement: spread", [0, 1, 2, 1])])
def test_partitions_are_packed_or_spread(make_tranche, config, indices):
    tranche = make_tranche("h100x3")
    configure(tranche, config)
    for number, size in enumerate(["8Gi", "2Gi", "4Gi", "1Gi"]):
        hold(tranche, "--name", f"p{number}", "--memory", size)
    assert [item["status"]["gpus"][0]["index"] for item in tranche.get("partitions")] == indices


def test_refusal_under_spread_names_the_nearest_miss(make_tranche):
    tranche = make_tranche("h100x2")
    configure(tranche, "placement: spread")
    for size in ("60Gi", "40Gi"):
        hold(tranche, "--memory", size)
    assert "but GPU 1 has" in the_line(tranche.run("--memory", "50Gi", command=["true"]), 125)


def test_reserve_is_kept_free_and_outsiders_use_it_first(make_tranche):
    whole = unreserved(make_tranche())[0]
    tranche = make_tranche("h100x2")
    configure(tranche, 'reserve: {H100: 1Gi, "1": 10Gi}')
    assert unreserved(tranche) == [whole - GiB, whole - 10 * GiB]
    refusal = tranche.run("--memory", "75Gi", "--gpu", "1", command=["true"])
    assert "10 GiB is the configured reserve" in the_line(refusal, 125)

    outsider = tranche.outsider()
    outsider.call(gpu.start, 1)
    outsider.call(gpu.alloc, 4 * GiB)
    assert unreserved(tranche)[1] == whole - 10 * GiB
    outsider.call(gpu.alloc, 8 * GiB)
    assert unreserved(tranche)[1] < whole - 12 * GiB - 500 * MiB


def test_shares_that_add_up_to_the_card_fit_beside_a_reserve(tranche):
    configure(tranche, "reserve: 10%")
    for _ in range(4):
        hold(tranche, "--memory", "25%", "--isolation", "timeslice")
    assert unreserved(tranche)[0] < 200 * MiB


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ("placement: spred", ':1: placement: "spred"'),
        ("reserve: 100Gi", ":1: reserve: 100Gi is more than the"),
        ("reserve:\n  A100: 1Gi", ":2: reserve.A100: there is no such GPU"),
        ("reserve: {'0': -1}", ":1: reserve.0:"),
    ],
)
def test_bad_settings_name_their_place(tranche, config, says):
    configure(tranche, config)
    assert f"config.yaml{says}" in the_line(tranche.cli("get", "gpus"), 1)
    configure(tranche, "")


def test_a_daemon_that_gives_up_half_made_never_crashes(make_tranche):
    """Many at once, so that their threads are late."""

    def complaints(tranche):
        configure(tranche, "reserve: {A100: 1Gi}")
        lines = {the_line(tranche.cli("serve"), 2).rpartition("config.yaml")[2] for _ in range(50)}
        configure(tranche, "")
        return lines

    with ThreadPoolExecutor(6) as pool:
        (line,) = set().union(*pool.map(complaints, [make_tranche() for _ in range(6)]))
    assert "there is no such GPU" in line


def test_container_client_is_refused_since_only_it_would_be_capped(tranche, short_dir):
    docker = short_dir / "docker"
    docker.write_text(f"#!/bin/sh\ntouch {short_dir}/ran\n")
    docker.chmod(0o755)
    assert "outside the partition" in the_line(tranche.run("--memory", "1Gi", command=[docker, "run", "image"]), 125)
    assert not (short_dir / "ran").exists()
