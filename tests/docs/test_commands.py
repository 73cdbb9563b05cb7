"""Types each page's commands into a shell, in order, on the simulated GPU.

A block that cannot be run here has a comment before it that says why, and test_references.py checks its flags.
"""

import re
import subprocess
import sys

import pytest
import yaml

from daemon.steps import configure
from docs.manual import PAGES, blocks
from support.gateway import PROGRAM as ENGINE
from support.manifests import apply

# Their output is of a host with a past.
ILLUSTRATED = ("tranche audit", "tranche top")


def with_engine(shell, stack):
    engine = stack.enter_context(subprocess.Popen([sys.executable, "-I", ENGINE, "0", "e"], stdout=subprocess.PIPE))
    stack.callback(engine.kill)
    shell.instead[r"--url http://localhost:8000"] = (
        f"--url http://127.0.0.1:{int(engine.stdout.readline())} --model m --duration 300ms"
    )
    shell.instead["bench sweep"] = "bench sweep --max-concurrency 2"
    rows = [f"2023-11-16 18:15:46.{n}000000,100,4" for n in range(8)]
    (shell.directory / "azure.csv").write_text("\n".join(["TIMESTAMP,ContextTokens,GeneratedTokens", *rows, ""]))


def with_certificate(shell, _):
    shell.type(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
    )
    configure(shell.tranche, "tenants: {search: {}}")


def with_metrics(shell, stack):
    rows = [
        f"2026/01/05 {n // 60:02}:{n % 60:02}:00.000, 0, NVIDIA H100 80GB HBM3, 81559 MiB, 9000 MiB, 20 %"
        for n in range(120)
    ]
    header = "timestamp, index, name, memory.total [MiB], memory.used [MiB], utilization.gpu [%]"
    (shell.directory / "gpu.csv").write_text("\n".join([header, *rows, ""]))
    shell.instead["--prometheus http://prometheus:9090"] = "--from gpu.csv"  # tests/rightsize has the real server
    shell.type("tranche run --memory 8Gi -- python train.py &")
    shell.type("until tranche usage -o csv | grep default; do sleep 0.2; done")


def with_layouts(shell, _):
    configure(shell.tranche, "mig: {gpus: all}")
    entry = {"devices": "all", "mig-enabled": True, "mig-devices": {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}}
    layouts = {"version": "v1", "mig-configs": {"all-balanced": [entry]}}
    (shell.directory / "layouts.yaml").write_text(yaml.safe_dump(layouts))


def with_short_profiles(shell, _):
    shell.instead["profile --stop"] = "profile --stop --sms 32,64 --rounds 1 --dwell 100ms --tolerance 100%"


SETTINGS = {
    "api.md": with_certificate,
    "bench.md": with_engine,
    "profiling.md": with_short_profiles,
    "rightsizing.md": with_metrics,
    "suspension.md": lambda shell, _: shell.type("tranche run --name chat --memory 2Gi -- python serve.py &"),
    "cli.md": lambda shell, _: shell.type("tranche run --name chat --memory 2Gi -- python serve.py &"),
    "tiers.md": with_layouts,
}


def runnable(page):
    return [command for block in blocks(page) if not block.note for command in block.commands()]


def shape(output):
    """What a suspension moves varies with the moment, and most pages show what a real card would give."""
    output = re.sub(r"\(simulated GPU\)|tranche: the GPUs are simulated", "", output)
    return re.sub(r"[\d.]+ [MG]iB(?= (is |stays )?on the)", "SIZE", output).split()


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)])
def test_commands_work_and_print_what_is_shown(shell, stack, page):
    for block in blocks(page):
        if name := re.match(r"# (\w+\.yaml)\n", block.text):
            (shell.directory / name[1]).write_text(block.text)
    SETTINGS.get(page, lambda *_: None)(shell, stack)
    for command, shown in runnable(page):
        # Without the flag, curl calls a refusal a success.
        printed = shell.type(re.sub("^curl ", "curl --fail-with-body --no-progress-meter ", command))
        if shown and not command.startswith(ILLUSTRATED):
            assert shape(printed) == shape("\n".join(shown)), command


def test_manifests_are_valid(tranche):
    texts = [block.text for page in PAGES for block in blocks(page) if "\napiVersion: tranche/v1" in f"\n{block.text}"]
    assert len(texts) >= 5
    for text in texts:
        result = apply(tranche, *yaml.safe_load_all(text), flags=["--dry-run"])
        assert result.returncode == 0, result.stderr


def test_configuration_is_valid_and_has_every_key(make_tranche):
    tranche = make_tranche("h100x4", {"TRANCHE_SIM_WITH": "mps-v3"})
    (example,) = [yaml.safe_load(block.text) for block in blocks("configuration.md") if block.language == "yaml"]
    # These name an account and a directory of the reader's machine.
    del example["tenants"]["search"]["users"]
    example["cdiDirectory"] = str(tranche.state_dir / "cdi")
    configure(tranche, yaml.safe_dump(example))
    result = tranche.cli("get", "config", "-o", "yaml")
    assert result.returncode == 0, result.stderr
    assert yaml.safe_load(result.stdout).keys() == example.keys()
