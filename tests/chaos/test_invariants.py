"""Each invariant of the chaos fails when it is shown a violation, and passes what is just short of one."""

import pytest

from chaos.invariants import (
    Caps,
    Changes,
    Harm,
    MiB,
    Process,
    Spec,
    Stream,
    Streams,
    Violation,
    check_flat,
    check_nothing_left,
    check_pinned,
    check_swaps_left_only_slots,
)

SMALL, LARGE, BORROWER = Spec(600 * MiB, 600 * MiB), Spec(700 * MiB, 700 * MiB), Spec(600 * MiB, 700 * MiB)


def violated(says):
    return pytest.raises(Violation, match=says)


def caps_after(*specs):
    """The nth is acknowledged at the time n."""
    caps = Caps(slack=0)
    for time, spec in enumerate(specs, 1):
        caps.propose("a", spec)
        caps.narrow("a", {spec}, time)
    return caps


def test_one_byte_over_the_cap():
    caps_after(SMALL).check([("a", 0, 600 * MiB)])
    with violated("its limit is 600"):
        caps_after(SMALL).check([("a", 0, 600 * MiB + 1)])


def test_processes_that_pass_the_cap_together():
    with violated("holds 602"):
        caps_after(SMALL).check([("a", 0, 301 * MiB)] * 2)


def test_growth_after_a_shrink():
    caps = caps_after(LARGE, SMALL)
    caps.fitted("a", 0, asked=1.5)
    caps.check([("a", 0, 700 * MiB)])
    caps.fitted("a", 0, asked=2.5)
    with violated("its limit is 600"):
        caps.check([("a", 0, 604 * MiB)])


def test_only_the_replaced_engine_keeps_its_size():
    caps = caps_after(LARGE, Spec(600 * MiB, 600 * MiB, revision=1))
    for revision in (0, 1):
        caps.fitted("a", revision, asked=3)
    caps.check([("a", 0, 700 * MiB), ("a", 1, 600 * MiB)])
    with violated("its limit is 600"):
        caps.check([("a", 1, 700 * MiB)])


def test_refusal_within_the_request():
    caps_after(BORROWER).check_refusal("a", 0, 2, 604 * MiB)
    with violated("within its request"):
        caps_after(BORROWER).check_refusal("a", 0, 2, 600 * MiB)


def test_refusal_on_a_crowded_card_that_no_overdraft_explains():
    caps = Caps(slack=24 * MiB)
    caps.propose("a", SMALL), caps.propose("b", SMALL)
    caps.check([("b", 0, 606 * MiB)])
    with violated("within its request"):
        caps.check_refusal("a", 0, 2, 596 * MiB)
    caps.crowded.open(1)
    caps.check_refusal("a", 0, 2, 596 * MiB)
    with violated("within its request"):
        caps.check_refusal("a", 0, 2, 594 * MiB)


@pytest.fixture
def changes():
    model = Changes()
    model.acknowledged("a", lambda _: SMALL)
    return model


@pytest.mark.parametrize("reported", [{}, {"a": LARGE}, {"a": SMALL, "stranger": SMALL}])
def test_report_that_no_change_explains(changes, reported):
    changes.check({"a": SMALL}, {"a": None})
    with violated("must be one of"):
        changes.check(reported, dict.fromkeys(reported))


@pytest.mark.parametrize(("first", "second"), [(SMALL, LARGE), (LARGE, SMALL)])
def test_unanswered_change_that_goes_one_way_and_then_the_other(changes, first, second):
    changes.unanswered("a", lambda _: LARGE)
    changes.check({"a": first}, {"a": None})
    with violated("must be one of"):
        changes.check({"a": second}, {"a": None})


def test_partition_that_comes_back(changes):
    changes.may_end("a")
    changes.check({}, {})
    with violated("must be one of"):
        changes.check({"a": SMALL}, {"a": None})


@pytest.mark.parametrize(("suspended", "phase"), [(True, None), (False, "Suspended")])
def test_lost_suspend_or_resume(changes, suspended, phase):
    changes.expect_suspended("a", suspended)
    with violated("the suspension of a"):
        changes.check({"a": SMALL}, {"a": phase})


@pytest.mark.parametrize("kind", ["error", "terminated", "gone"])
def test_harm_outside_the_failed_mps_servers_clients(kind):
    harm = Harm(under_mps={"a"})
    harm.mps_down.open(10)
    harm.mps_down.close(11)
    harm.check(Process(1, "a", 0, began=1, worked=9), kind, 12)
    by_turns, later, survivor = Process(2, "b", 0, 1), Process(3, "a", 0, 11.5), Process(4, "a", 0, 1, worked=11.5)
    for process in (by_turns, later, survivor):
        with violated("was harmed"):
            harm.check(process, kind, 12)


def test_dismissal_excuses_only_the_end_of_the_older_engine():
    harm = Harm()
    harm.dismiss("a", below_revision=1)
    harm.check(Process(1, "a", 0, 1), "gone", 2)
    for revision, kind in [(0, "error"), (1, "gone")]:
        with violated("was harmed"):
            harm.check(Process(1, "a", revision, 1), kind, 2)


def test_nothing_excuses_wrong_data():
    with violated("corrupt"):
        Harm().check(Process(1, "a", 0, 1, aimed_at=True), "corrupt", 2)


def stream(tokens, problem=None):
    return Stream("m", seed=1, length=2, began=5, ended=6, tokens=tokens, problem=problem)


@pytest.mark.parametrize(("tokens", "says"), [([31, 963], "token 1 is wrong"), ([31], "missing")])
def test_wrong_or_missing_token(tokens, says):
    Streams().check(stream([31, 962]), False)
    with violated(says):
        Streams().check(stream(tokens), True)


def test_stream_that_a_drain_breaks():
    streams = Streams()
    streams.model_down["m"].open(0)
    streams.check(stream([31], "cut"), engine_is_victim=True)
    with violated("the break"):
        streams.check(stream([31], "cut"), engine_is_victim=False)


def test_refusal_after_the_gateway_is_back():
    streams = Streams()
    streams.gateway_down.open(1)
    streams.check(stream([], "refused"), False)
    streams.gateway_down.close(4)
    with violated("the refusal"):
        streams.check(stream([], "refused"), False)


@pytest.mark.parametrize(
    ("measure", "flat", "leaking"),
    [
        ("descriptors", [9, 9], [9, 10]),
        ("threads", [9, 9, 9, 9, 9, 9, 10, 9], [9, 9, 9, 9, 9, 9, 10, 10]),
        ("KiB", [1000, 9000, 9100, 9000], [9000, 10200, 11400, 12600]),
    ],
)
def test_leak(measure, flat, leaking):
    check_flat("the daemon", measure, list(enumerate(flat)))
    with violated("has grown"):
        check_flat("the daemon", measure, list(enumerate(leaking)))


def test_copy_that_outlasts_its_swap():
    check_swaps_left_only_slots("a guest", 92 * 1024)
    with violated("from its swaps"):
        check_swaps_left_only_slots("a guest", 94 * 1024)
    check_swaps_left_only_slots("a guest", 94 * 1024, pinned_bytes=2 * MiB)


def test_more_pinned_than_may_be():
    check_pinned({"a": {"pinnedBytes": 200 * MiB}, "b": {"pinnedBytes": 56 * MiB}}, 256 * MiB)
    with violated("more is pinned"):
        check_pinned({"a": {"pinnedBytes": 200 * MiB}, "b": {"pinnedBytes": 58 * MiB}}, 256 * MiB)


@pytest.mark.parametrize(
    ("processes", "files", "on_the_card"),
    [({7: "shim"}, [], []), ({}, ["api.sock"], []), ({}, ["logs/1f/0.log"], []), ({}, [], [7])],
)
def test_leftover(processes, files, on_the_card):
    kept = ["state.db", "daemon.log"]
    check_nothing_left({}, kept, [])
    with violated("left behind"):
        check_nothing_left(processes, kept + files, on_the_card)
