import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "tools" / "check_layers.py"
TABLE = "## Folders\n| `base` | errors | |\n| `wire` | pages | |\n| `guest` | the `library` | wire |\n"


@pytest.mark.parametrize(
    ("file", "include", "more_rows", "complaint"),
    [
        ("guest/hooks/a.cpp", "<vector>", "", ""),
        ("guest/hooks/a.cpp", '"base/error.h"', "", "guest may not include base/error.h"),
        ("wire/a.h", '"../base/error.h"', "", "wire may not include ../base/error.h"),
        ("base/a.cpp", "<boost/beast/http.hpp>", "", "only http may include Beast"),
        ("extra/a.cpp", "<vector>", "", "the folder extra is not in the table"),
        ("api/a.cpp", "<vector>", "| `api` | routes | base |\n", "api uses base, and it does not"),
        ("api/a.cpp", '"cli/a.h"', "| `api` | routes | cli |\n| `cli` | verbs | |\n", "cli, which is not above it"),
    ],
)
def test_includes_are_held_to_the_table(tmp_path, file, include, more_rows, complaint):
    for path, header in [("guest/link.h", '"wire/grant.h"'), (file, include)]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"#include {header}\n")
    (tmp_path / "page.md").write_text(TABLE + more_rows)
    result = subprocess.run([sys.executable, CHECK, tmp_path, tmp_path / "page.md"], capture_output=True, text=True)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr
