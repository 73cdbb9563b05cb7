import re
import shutil
import subprocess

import pytest

from support.interface import flags_by_verb


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff: tools/install-packages.sh test")
def test_manual_page_formats_cleanly_and_has_every_flag_under_its_verb(prefix):
    command = ["groff", "-man", "-t", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/tranche.1"]
    page = subprocess.run(command, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    _, *parts = re.split(r"^   tranche((?: [a-z]+)+).*\n", page.stdout, flags=re.M)
    sections = {verb.strip(): text for verb, text in zip(parts[::2], parts[1::2], strict=True)}
    declared = {verb: flags for verb, flags in flags_by_verb().items() if verb}
    assert sections.keys() == declared.keys()
    for verb, flags in declared.items():
        assert flags - {"-h", "--help"} <= set(re.findall(r"-[-\w]+", sections[verb])), verb
