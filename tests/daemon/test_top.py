"""`tranche top`, on a real pseudo-terminal and into a pipe."""

import contextlib
import os
import re
import resource
import signal
import subprocess

import pytest

from daemon.steps import daemon_pid, get_busy, hold, kill, the_line
from support import faults, gpu, swap
from support.engines import in_state
from support.manifests import applied, partition
from support.terminal import Terminal
from support.tranche import BINARY, freeze

TOP = [BINARY, "top", "--interval", "200ms"]
LOCALE = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": ""}
OWN_SEQUENCES = re.compile(rb"\x1b\[(\?(1049|25|7)[hl]|[\d;]*[mH]|2J|K)")


@pytest.fixture
def watch(make_tranche):
    """Starts `top` on a terminal, and ends it before the daemons' leaks are counted."""
    with contextlib.ExitStack() as stack:

        def start(tranche, columns=100, rows=24, env=None, command=TOP, **options):
            terminal = Terminal(command, tranche.env | LOCALE | (env or {}), columns, rows, **options)
            return stack.enter_context(contextlib.closing(terminal))

        yield start


def idle(count):
    return [partition(f"p{i:02}", "1Gi", isolation="timeslice") for i in range(count)]


def names(text):
    return re.findall(r"^(\S+) +default ", text, re.M)


def row(text, name):
    """The cells of a partition's line under their headings, but for the bars."""
    lines = [re.sub(r"\[.*?\]", "", line) for line in text.splitlines() if line.startswith(("NAME ", f"{name} "))]
    return dict(zip(*(re.split(r" {2,}", line) for line in lines), strict=False)) if len(lines) == 2 else {}


def gauge(text, label):
    """Its figure, and the parts of its bar that are used and that are reserved."""
    cells, figure = re.search(rf" {label} +\[(.*?)\] +(\S+)", text).groups()
    return figure, cells.count("|") / len(cells), cells.count(":") / len(cells)


def test_it_follows_the_card_and_the_partitions(tranche, watch):
    terminal = watch(tranche, columns=160)
    text = terminal.showing("(simulated GPU)", "NVIDIA H100", "no partitions", "q quit")
    assert gauge(text, "busy") == ("0%", 0, 0)

    chat = tranche.agent("--name", "chat", "--memory", "40Gi", "--compute", "60%")
    chat.call(get_busy)
    chat.call(gpu.alloc, 20 * gpu.GiB)
    assert chat.call(gpu.try_alloc, 30 * gpu.GiB) == gpu.OUT_OF_MEMORY
    expected = {"STATE": "Running", "MEMORY": "20.5 GiB", "LIMIT": "40 GiB", "REQUEST": "60%", "OOM": "1"}
    text = terminal.until(lambda text: expected.items() <= row(text, "chat").items() and gauge(text, "busy")[1] == 1)
    assert re.search(r"132 SMs, 60% requested +\d+/\d+ W  \d+ C$", text, re.M)
    terminal.until(lambda text: {"SMS": "132", "LENT": "0", "BORROWED": "52"}.items() <= row(text, "chat").items())
    figure, used, reserved = gauge(text, "memory")
    assert re.fullmatch(r"20\.\d/79\.\d", figure)
    assert (used, reserved) == pytest.approx((0.26, 0.25), abs=0.03)
    # The memory's chart has risen to a quarter of its six rows.
    terminal.until(lambda text: re.search(r" 0% \|[^|]*█$", text, re.M) and re.search(r"  \|[^|]*[▄▅]$", text, re.M))


def test_pipe_gets_one_plain_reading(tranche):
    long = "a" * 63
    applied(tranche, partition(long, "1Gi"))
    job = tranche.agent("--name", "job", "--memory", "2Gi")
    job.call(swap.filled, 64 * gpu.MiB)
    swap.suspend(tranche)
    result = tranche.cli("top", env=LOCALE)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.fullmatch(r"[ -~\n]+", result.stdout)
    assert result.stdout.startswith("(simulated GPU)  1 GPU, 2 partitions\n")
    assert names(result.stdout) == [long, "job"]
    assert {"STATE": "Suspended", "SWAPS": "1"}.items() <= row(result.stdout, "job").items()
    assert names(tranche.cli("top", "--sort", "memory").stdout) == ["job", long]


@pytest.mark.parametrize(("flags", "env"), [(["--once"], {}), ([], {"TERM": "dumb"})])
def test_terminal_gets_the_plain_reading_if_asked_or_dumb(tranche, watch, flags, env):
    terminal = watch(tranche, env=env, command=[*TOP, *flags])
    assert terminal.status() == 0
    assert "NVIDIA H100" in terminal.text
    assert b"\x1b" not in terminal.output


def test_unknown_reading_is_a_dash(make_tranche, watch):
    tranche = make_tranche("l4")  # which has no counters for SMs or bandwidth
    terminal = watch(tranche)
    text = terminal.showing("busy, last", "q quit")
    assert [gauge(text, label)[0] for label in ("busy", "SM active", "bandwidth")] == ["0%", "-", "-"]
    faults.fatal_xid(tranche.state_dir / "sim", xid=faults.OFF_THE_BUS)
    terminal.until(lambda text: "Unavailable: " in text and gauge(text, "memory")[0].startswith("-/"))
    terminal.until(lambda text: re.search(r" 0% \|[^|]*-$", text, re.M))


def test_it_fits_itself_to_the_terminal(make_tranche, watch):
    tranche = make_tranche("h100x4")
    applied(tranche, *idle(3))
    terminal = watch(tranche, columns=150, rows=50)
    assert terminal.showing("q quit", "THROTTLED").count("memory, last") == 4

    def after_resize(columns, rows, condition):
        terminal.resize(columns, rows)
        # The title is against the right edge, and the keys are on the last line.
        return terminal.until(
            lambda text: len(text.split("\n")[0]) == columns and "q quit" in text.split("\n")[-1] and condition(text)
        )

    text = after_resize(80, 24, lambda text: text.count("bandwidth [") == 4 and "last" not in text)
    assert names(text) == ["p00", "p01", "p02"]
    assert {"STATE", "MEMORY", "LIMIT", "COMPUTE"} <= row(text, "p00").keys()
    assert "THROTTLED" not in text
    after_resize(70, 12, lambda text: len(re.findall(r"GPU \d +busy .* memory ", text)) == 4 and len(names(text)) == 3)
    after_resize(60, 8, lambda text: "2 more GPUs" in text and "1-2 of 3" in text)
    terminal.resize(1, 1)
    terminal.until(lambda text: text == "(")
    after_resize(150, 50, lambda text: text.count("memory, last") == 4)


def test_keys_sort_and_scroll(tranche, watch):
    applied(tranche, *idle(20))
    tranche.agent_in("p13").call(gpu.start)
    terminal = watch(tranche, rows=12)
    terminal.showing("1-5 of 20")
    for keys, first in [("j\x1b[B", 2), ("\x1b[6~", 7), ("k", 6), ("\x1b[F", 15), ("jj\x1b[A", 14), ("\x1b[H", 0)]:
        terminal.type(keys)
        terminal.until(lambda text, first=first: names(text) == [f"p{i:02}" for i in range(first, first + 5)])
    terminal.type("\x1bOQs")  # F2 ends in Q, and must not quit
    terminal.until(lambda text: "sorted by memory" in text and names(text)[:2] == ["p13", "p00"])


def test_every_way_out_restores_the_terminal(tranche, watch):
    fatal = [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGABRT, signal.SIGSEGV, signal.SIGRTMIN]
    ways = [("q", 0), ("\x03", -signal.SIGINT), ("\x1c", -signal.SIGQUIT), *((None, -number) for number in fatal)]
    for keys, status in ways:
        terminal = watch(tranche)
        resource.prlimit(terminal.process.pid, resource.RLIMIT_CORE, (0, 0))
        terminal.showing("q quit")
        assert terminal.is_taken_over
        terminal.type(keys) if keys else terminal.process.send_signal(-status)
        assert terminal.status() == status
        assert terminal.is_as_found


def test_job_control_gives_the_terminal_back_and_takes_it_again(tranche, watch):
    script = '"$@"; echo stopped with $?; read; fg >/dev/null'
    terminal = watch(tranche, command=["bash", "-mc", script, "bash", *TOP])
    terminal.showing("q quit")
    terminal.type("\x1a")
    terminal.showing(f"stopped with {128 + signal.SIGTSTP}")
    assert terminal.is_as_found
    assert b"\x1b[?1049l" in terminal.output  # bash would mend the modes by itself, but not this
    terminal.type("\n")
    terminal.until(lambda text: terminal.is_taken_over and "stopped" not in text and "q quit" in text)
    terminal.type("q")
    assert terminal.status() == 0
    assert terminal.is_as_found


@pytest.mark.parametrize("options", [{}, {"stdin": subprocess.DEVNULL}])
def test_it_ends_with_its_terminal_even_if_it_ignores_hangups(tranche, watch, options):
    terminal = watch(tranche, command=["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *TOP], **options)
    terminal.showing("q quit")
    terminal.hang_up()
    assert terminal.process.wait(30) == 0


def test_it_outlives_the_daemon_and_starts_no_other(tranche, watch):
    hold(tranche, "--name", "before", "--memory", "1Gi")
    terminal = watch(tranche)
    terminal.showing("before")
    first = daemon_pid(tranche)
    kill(first)
    terminal.until(lambda text: re.search(r"[1-9]\d* s old: the daemon has gone", text) and "before" in text)
    assert daemon_pid(tranche) == first
    hold(tranche, "--name", "after", "--memory", "1Gi")
    text = terminal.showing("1 GPU, 2 partitions", "after")
    assert re.search(r"-{3,}▁", text), "the time without readings is a gap in the chart"


def test_stuck_daemon_is_named_and_holds_up_no_key(tranche, watch):
    terminal = watch(tranche)
    terminal.showing("q quit")
    pid = daemon_pid(tranche)
    freeze(pid)
    try:
        terminal.showing("the daemon does not answer")
        terminal.type("q")
        assert terminal.status() == 0
    finally:
        os.kill(pid, signal.SIGCONT)


def test_no_text_of_a_users_acts_on_the_terminal(tranche, watch):
    command = "/x\x1b]0;title\x07\u009b31m\u202e漢y"
    applied(tranche, partition("bad", "1Gi", engine={"command": [command], "restart": "never"}))
    assert "\u202e" in in_state(tranche, "bad", "Failed")["reason"]
    terminal = watch(tranche, columns=300, env={"LC_ALL": "C", "NO_COLOR": "1"})
    terminal.showing(r"\u009b31m??y", "q quit")
    whole_frames = terminal.output.rpartition(b"q quit")[0]  # the next may have been read up to any byte
    assert re.fullmatch(rb"[ -~]+", OWN_SEQUENCES.sub(b"", whole_frames))
    assert not re.search(rb"\x1b\[[\d;]+m", terminal.output)
    assert r"\u009b31m??y" in tranche.cli("top").stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--interval", "1ms"], "is not from 200ms to 1m"), (["--interval", "soon"], "soon"), (["--sort", "x"], "memory")],
)
def test_bad_flag_is_named(tranche, flags, cause):
    line = the_line(tranche.cli("top", *flags), 2)
    assert flags[0] in line
    assert cause in line
