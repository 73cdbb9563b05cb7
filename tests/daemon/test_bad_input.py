"""Each mistake gets one clear line and the documented exit status, and leaves nothing behind."""

import ctypes.util
import shutil

import pytest

from daemon.steps import configure, hold, the_line
from support.tranche import GUEST_LIBRARY, processes_of

ONE = "--memory 1Gi"
MAIN = "int main(void) { return 0; }"


def assert_nothing_left(tranche):
    assert list(tranche.state_dir.glob("partitions/*")) == []
    assert [command for command in processes_of(tranche.state_dir).values() if " serve " not in command] == []


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("", "--memory is required"),
        ("--memory 8Gx", '--memory: "8Gx" is not a size'),
        ("--memory=-1", "is not a size"),
        ("--memory 0", "too small"),
        ("--memory 18", "18Gi"),
        ("--memory 101%", "more than a card"),
        ("--memory 2Gi --memory-limit 1Gi", "above the limit"),
        ("--memory 100Gi", "short"),
        (f"{ONE} --memory 2Gi", "--memory"),
        (f"{ONE} --compute 40", "like 40%"),
        (f"{ONE} --compute 50% --compute-limit 40%", "above the limit"),
        (f"{ONE} --gpu 3", 'no GPU matching "3"; this host has 0 (NVIDIA H100'),
        (f"{ONE} --gpu A100", "no GPU matching"),
        (f"{ONE} --gpus 2", "this host has 1"),
        (f"{ONE} --gpus all", "not a number of GPUs"),
        (f"{ONE} --name ../x", "is not a name"),
        (f"{ONE} --tenant ads", 'no tenant "ads"'),
        (f"{ONE} --priority high", "latency, standard, batch"),
        (f"{ONE} --trust untrusted", "MIG"),
        (f"{ONE} --trust regulated", "MIG"),
        (f"{ONE} --isolation mig", "not handed over"),
        (f"{ONE} --isolation mig-mps --gpus 2", "2 GPUs rule MIG out"),
        (f"{ONE} --profile 3g", "is no MIG profile"),
        (f"{ONE} --profile 4c.3g.40gb", "more compute slices"),
        (f"{ONE} --profile 1g.5gb", "only 1g.10gb"),
        (f"{ONE} --suspend-after 10ms", "give 1s or more"),
        (f"{ONE} --memroy 1Gi", '"--memroy" is unknown (did you mean --memory?)'),
        (f"{ONE} python", "put -- before the command"),
    ],
)
def test_bad_request(tranche, flags, says):
    assert says in the_line(tranche.run(*flags.split(), command=["echo", "ran"]), 125)
    assert_nothing_left(tranche)


def test_help_is_a_verb_too(tranche):
    assert "--memory-limit" in tranche.cli("help", "run").stdout == tranche.cli("run", "--help").stdout


@pytest.mark.parametrize(
    ("words", "status", "says"),
    [
        ("", 2, "no verb"),
        ("frobnicate", 2, "is unknown; see"),
        ("stop chat", 2, "is unknown; see"),
        ("get gpus --simulat", 2, "did you mean --simulate?"),
        ("rnu", 2, "did you mean run?"),
        ("token lsit", 2, "did you mean list?"),
        ("get", 2, "KIND"),
        ("get cards", 2, "gpus, partitions"),
        ("get gpus -o xml", 2, "table, json, yaml"),
        ("get gpus -- true", 2, "takes no command"),
        ("get gpus 4", 1, "no GPU matching"),
        ("get partitions chat", 1, 'no partition "chat"'),
        ("get tenants ads", 1, 'no tenant "ads"'),
        ("resize", 2, "NAME"),
        ("resize chat", 2, "nothing to change"),
        ("resize chat --compute 40%", 1, 'no partition "chat"'),
        ("resize ../x --compute 40%", 2, "is not a name"),
        ("resize chat --compute 40", 2, '--compute: "40" is not a share'),
        ("resize chat --compute=-1%", 2, "is not a share"),
        ("resize chat --compute 0.001%", 2, "out of range"),
        ("resize chat --compute-limit 0%", 2, "above zero"),
        ("resize chat --compute 1% --compute 2%", 2, "--compute"),
        ("resize chat --compute 40% -- true", 2, "takes no command"),
        ("resize chat --comptue 40%", 2, '"--comptue" is unknown'),
        ("resize chat --memory 8Gx", 2, "--memory: "),
        ("resize chat --compute 40% --priority batch", 1, "--priority: only the memory and compute"),
        ("serve --listen localhost", 2, "is not HOST:PORT"),
        ("serve --config /no/such.yaml", 2, "No such file"),
        ("run --memory 1Gi", 125, "no command"),
        ("exec chat -- true", 125, 'no partition "chat"'),
        ("get gpus --simulate h900", 1, "h200"),
    ],
)
def test_bad_usage(tranche, words, status, says):
    assert says in the_line(tranche.cli(*words.split()), status)


@pytest.mark.skipif(ctypes.util.find_library("nvidia-ml") is not None, reason="this machine has a driver")
def test_missing_driver_is_never_replaced_by_the_simulated_one(make_tranche):
    tranche = make_tranche(simulate="")
    line = the_line(tranche.run(*ONE.split(), command=["true"]), 125)
    assert "no NVIDIA driver" in line
    assert "--simulate" in line
    assert processes_of(tranche.state_dir) == {}
    assert not (tranche.state_dir / "state.db").exists()
    doctor = tranche.cli("doctor")
    assert doctor.returncode == 1
    assert "no NVIDIA driver" in doctor.stdout


def test_commands_that_cannot_run_exit_as_in_a_shell(tranche, short_dir):
    (short_dir / "data").write_text("echo ran")
    (short_dir / "orphan").write_text("#!/no/such/shell\n")
    (short_dir / "orphan").chmod(0o755)
    cases = {"no-such-command": 127, short_dir / "orphan": 127, short_dir / "data": 126, short_dir: 126}
    for command, status in cases.items():
        the_line(tranche.run(*ONE.split(), command=[command]), status)
    assert_nothing_left(tranche)


def test_taken_name_is_refused_and_its_partition_unharmed(tranche):
    first = hold(tranche, *ONE.split(), "--name", "chat")
    assert "tranche exec chat" in the_line(tranche.run(*ONE.split(), "--name", "chat", command=["true"]), 125)
    assert (tranche.status("chat")["state"], first.poll()) == ("Running", None)


def test_bad_configuration_keeps_the_daemon_from_starting(tranche):
    configure(tranche, "stopGrace: 1s\ntenants:\n  ads:\n    qouta: {}\n")
    line = the_line(tranche.run(*ONE.split(), command=["true"]), 125)
    assert 'config.yaml:4: tenants.ads.qouta: unknown key; the nearest valid one here is "quota"' in line
    assert processes_of(tranche.state_dir) == {}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (lambda: None, "cannot be read"),
        (lambda: b"not a library", "not a shared library"),
        (lambda: GUEST_LIBRARY.read_bytes()[:8192], "cut short"),
    ],
)
def test_unusable_guest_library_stops_the_launch(tranche, short_dir, content, says):
    library = short_dir / "libtranche.so"
    if content() is not None:
        library.write_bytes(content())
    result = tranche.run(*ONE.split(), command=["echo", "ran"], env={"TRANCHE_GUEST_LIBRARY": str(library)})
    assert says in the_line(result, 125)
    assert_nothing_left(tranche)


def test_another_library_does_not_pass_for_the_guest(tranche, compile_c):
    env = {"TRANCHE_GUEST_LIBRARY": str(compile_c("libother.so", "int other;", "-shared"))}
    assert "some other library" in the_line(tranche.run(*ONE.split(), command=["true"], env=env), 125)


def test_program_that_the_loader_would_not_preload_into_is_refused(tranche, short_dir, compile_c):
    setuid = compile_c("setuid", MAIN)
    foreign = shutil.copy(setuid, short_dir / "foreign")
    setuid.chmod(0o4755)
    with open(foreign, "r+b") as file:
        file.seek(18)  # e_machine
        file.write((243).to_bytes(2, "little"))
    static = compile_c("static", MAIN, "-static")
    script = short_dir / "script"
    script.write_text(f"#! {static} -x\n")
    script.chmod(0o755)
    musl = compile_c("musl", MAIN, "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1")

    causes = {static: "statically", script: "statically", setuid: "setuid", foreign: "architecture", musl: "with musl"}
    for program, cause in causes.items():
        assert cause in the_line(tranche.run(*ONE.split(), command=[program]), 125)
    assert_nothing_left(tranche)
