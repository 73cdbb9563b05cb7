import pytest

from support.gateway import Gateway


@pytest.fixture
def gateway(tranche, stack):
    return Gateway(tranche, stack)
