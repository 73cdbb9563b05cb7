"""Whatever the manual names exists, and it names every verb and flag."""

import re
import shlex
import subprocess
import sys

import pytest

from docs.manual import PAGES, ROOT, blocks, links, prose
from support.interface import flags_by_verb

REASONS = r"run by (\S+)|a benchmark|needs a GPU|needs the GPU Operator"


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(PAGES[page]):
        assert path.exists(), path
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"


def test_every_page_is_within_two_clicks_of_the_readme():
    chapters = {path for path, _ in links(PAGES["README.md"]) if path.suffix == ".md"}
    reached = chapters | {path for chapter in chapters for path, _ in links(chapter)}
    assert set(PAGES.values()) - reached == {PAGES["README.md"]}


def test_pages_that_the_code_names_exist():
    folders = [ROOT / name for name in ("api", "benchmarks", "deploy", "examples", "src", "tools")]
    found = subprocess.run(
        ["grep", "-rhoIE", r"docs/[a-z-]+\.md", *folders], capture_output=True, text=True, check=True
    )
    assert {name.removeprefix("docs/") for name in found.stdout.split()} <= PAGES.keys()


def test_each_guarantee_names_tests_that_exist():
    rows = re.findall(r"^\| (?!guarantee).*\| (.*) \|$", PAGES["guarantees.md"].read_text(), re.M)
    assert len(rows) > 30
    for row in rows:
        names = re.findall(r"`(.*?)`", row)
        assert names and all((ROOT / "tests" / name).exists() for name in names), row


def test_every_verb_and_flag_is_described():
    text = "".join(path.read_text() for path in PAGES.values())
    words = set(re.findall(r"--[-\w]+", text)) | {"--help", "--output", "--file", "--follow", "--version"}
    for verb, flags in flags_by_verb().items():
        assert all(re.search(rf"\b{word}\b", PAGES["cli.md"].read_text()) for word in verb.split())
        assert {flag for flag in flags if flag.startswith("--")} - words == set(), verb


def flags_of(words):
    """Those that the program takes, if it is one of this project's."""
    if words[:1] == ["tranche"]:
        return flags_by_verb()[max((verb for verb in flags_by_verb() if " ".join(words[1:]).startswith(verb)), key=len)]
    if words[1:2] == ["-m"] and words[2].startswith("benchmarks"):
        usage = subprocess.run([sys.executable, *words[1:3], "--help"], cwd=ROOT, capture_output=True, text=True)
        assert usage.returncode == 0, usage.stderr
        return set(re.findall(r"-[-\w]+", usage.stdout)) | {"-m"}
    return None


@pytest.mark.parametrize("page", [page for page in PAGES if any(block.note for block in blocks(page))])
def test_commands_that_are_not_typed_have_a_reason_and_real_flags(page):
    targets = set(re.findall(r"^([-\w]+):", (ROOT / "Makefile").read_text(), re.M))
    targets |= {
        name for path in ROOT.glob("tests/*/targets.mk") for name in re.findall(r"^([-\w]+):", path.read_text(), re.M)
    }
    for block in (block for block in blocks(page) if block.note):
        reason = re.fullmatch(REASONS, block.note)
        assert reason and (ROOT / (reason[1] or "")).exists(), block.note
        for command, _ in block.commands():
            words = shlex.split(command.partition(" -- ")[0], comments=True)
            if (known := flags_of(words)) is not None:
                assert {word for word in words if word.startswith("-")} <= known, command
            assert set(re.findall(r"\bmake ([a-z][-\w]*)", " ".join(words))) <= targets, command
