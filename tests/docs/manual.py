"""The README and the pages under docs/, and the blocks of code in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)


@dataclass
class Block:
    note: str  # in a comment before it, if test_commands.py cannot run it
    language: str
    text: str

    def commands(self):
        """Each command, with the lines of output that are shown for it."""
        if self.language == "sh":
            return [(command, []) for command in re.split(r"(?<!\\)\n(?! )", self.text.strip())]
        parts = re.split(r"^\$ ", self.text, flags=re.M)[1:] if self.language == "console" else []
        return [(lines[0], lines[1:]) for lines in map(str.splitlines, parts)]


def blocks(page):
    return [Block(*parts) for parts in BLOCK.findall(PAGES[page].read_text())]


def block_with(page, words):
    (found,) = [block for block in blocks(page) if words in block.text]
    return found


def commands_with(page, words):
    return [command for command, _ in block_with(page, words).commands()]


def prose(path):
    return BLOCK.sub("", path.read_text())


def links(path):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path)):
        name, _, anchor = target.partition("#")
        yield (path.parent / name).resolve() if name else path, anchor
