import contextlib

import pytest

from docs.shell import Shell


@pytest.fixture
def shell(tranche, stack, tmp_path):
    return stack.enter_context(contextlib.closing(Shell(tranche, tmp_path)))
