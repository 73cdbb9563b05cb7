import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "tools" / "check_layers.py"


@pytest.mark.parametrize(
    ("file", "include", "complaint"),
    [
        ("guest/hooks/a.cpp", '"wire/grant.h"', ""),
        ("guest/hooks/a.cpp", '"base/error.h"', "guest may not include base/error.h"),
        ("policy/a.h", '"../store/store.h"', "policy may not include ../store/store.h"),
        ("api/a.cpp", "<boost/beast/http.hpp>", "only http may include Beast"),
        ("extra/a.cpp", "<vector>", "the folder extra is not in the table"),
    ],
)
def test_includes_are_held_to_the_table(tmp_path, file, include, complaint):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {include}\n")
    result = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr
