"""Checks that the folders under src/ include just what the table on the architecture page says. Usage: SRC [PAGE]"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"
INCLUDE = re.compile(r'^\s*#\s*include\s+["<]([^">]+)[">]', re.MULTILINE)
ROW = re.compile(r"^\| `(\w+)` \|.*\|(.*)\|$", re.MULTILINE)


def read_table(page: Path) -> dict[str, set[str]]:
    section = page.read_text().partition("## Folders\n")[2].partition("\n## ")[0]
    return {folder: set(re.findall(r"\w+", uses)) for folder, uses in ROW.findall(section)}


def violations(source: Path, table: dict[str, set[str]]) -> Iterator[str]:
    unused = {folder: set(uses) for folder, uses in table.items()}
    for path in sorted(source.glob("*/**/*")):
        if path.suffix not in {".h", ".cpp", ".def"}:
            continue
        folder = path.relative_to(source).parts[0]
        if folder not in table:
            yield f"{path}: the folder {folder} is not in the table"
            continue
        for header in INCLUDE.findall(path.read_text()):
            used = header.split("/")[0]
            unused[folder].discard(used)
            if used == ".." or (used in table and used != folder and used not in table[folder]):
                yield f"{path}: {folder} may not include {header}"
            if header.startswith("boost/beast") and folder != "http":
                yield f"{path}: only http may include Beast"
    for place, (folder, uses) in enumerate(table.items()):
        yield from (f"the table says that {folder} uses {used}, and it does not" for used in sorted(unused[folder]))
        yield from (f"{folder} uses {used}, which is not above it" for used in sorted(uses - set(list(table)[:place])))


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]), read_table(Path(sys.argv[2]) if len(sys.argv) > 2 else PAGE)))
    for line in found:
        print(line, file=sys.stderr)
    sys.exit(1 if found else 0)
