"""What the program offers for a word, and that each shell's script gets it onto the command line."""

import shutil

import pytest

from support.manifests import applied, partition, tenant
from support.terminal import Terminal


def offered(tranche, line):
    result = tranche.cli("complete", "--", *line.split(" "))
    assert (result.returncode, result.stderr) == (0, "")
    return [candidate.split("\t")[0] for candidate in result.stdout.splitlines()]


CANDIDATES = {
    "res": ["resize", "resume"],
    "s": ["suspend", "shutdown", "serve"],  # and no role
    "token ": ["create", "list", "revoke"],
    "--simulate ": ["h100", "h200", "a100-40", "l4", "h100x4"],
    "--simulate run --memory-": ["--memory-limit"],
    "--simulate l4 do": ["doctor"],
    "resize chat --pr": [],
    "run --priority ": ["latency", "standard", "batch"],
    "run --priority=l": ["--priority=latency"],
    "run --priority = ": ["latency", "standard", "batch"],
    "run --priority =": ["latency", "standard", "batch"],
    "run --wait --trust ": ["trusted", "untrusted", "regulated"],
    "run --isolation m": ["mps", "mig", "mig-mps"],
    "run --memory ": [],
    "exec chat ": ["--help", "--"],
    "get -o json t": ["tenants", "traffic"],
    "usage -o ": ["table", "json", "yaml", "csv"],
    "advise -o ": ["table", "json", "yaml"],
    "bench --arrivals ": ["poisson", "burst"],
    "rightsize --date-order ": ["dmy", "mdy"],
    "apply -f ": [":files"],
    "bench report a.json ": [":files"],
    "usage --by ": ["tenant", "partition"],
    "logs ": [],
    "nonsense --x ": None,
}


def test_candidates_without_a_daemon(tranche):
    for line, expected in CANDIDATES.items():
        assert offered(tranche, line) == (offered(tranche, "") if expected is None else expected), line
    assert not tranche.state_dir.exists()


def test_names_come_from_the_running_daemon(tranche):
    applied(tranche, tenant("team"), partition("chat", "1Gi"), partition("train", "1Gi", "team"))
    assert offered(tranche, "suspend ") == offered(tranche, "get events ") == ["chat", "train"]
    assert offered(tranche, "delete t") == ["train", "tenant/default", "tenant/team"]
    assert offered(tranche, "run --tenant t") == offered(tranche, "get tenants t") == ["team"]
    assert offered(tranche, "get gpus ") == offered(tranche, "run --name ") == []


SHELLS = {
    "bash": (["bash", "--norc"], "source {share}/bash-completion/completions/tranche"),
    "zsh": (["zsh", "-f"], "fpath+=({share}/zsh/site-functions); autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config", "--private"], "source {share}/fish/vendor_completions.d/tranche.fish"),
}
TYPED = {
    "tranche susp\tc\t": "tranche suspend chat",
    "tranche run --prio\tlat\t": "tranche run --priority latency",
    "tranche run --isolation=ti\t": "tranche run --isolation=timeslice",
    "tranche apply -f tea\t": "tranche apply -f team.yaml",
    "tranche run --memory 1Gi -- tranche-de\t": "tranche run --memory 1Gi -- tranche-demo",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_shell_completes(tranche, prefix, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}: tools/install-packages.sh test")
    applied(tranche, partition("chat", "1Gi"))
    (tmp_path / "team.yaml").touch()
    command, setup = SHELLS[shell]
    env = tranche.env | {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "TERM": "linux", "HISTFILE": ""}
    terminal = Terminal(command, env, 300, 24, cwd=tmp_path)
    try:
        terminal.type(f"{setup.format(share=prefix / 'share')}; echo rea''dy\n")
        terminal.showing("ready")
        for keys, line in TYPED.items():
            # A shell that only suggests the rest would drop it at the next letter.
            terminal.type(f"{keys}X")
            terminal.showing(f"{line} X")
            terminal.type("\x15")
    finally:
        terminal.close()
