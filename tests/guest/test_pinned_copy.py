"""Where the grant allows, the copy on the host is pinned during a suspension and serves the next one too."""

import pytest
from cuda.bindings import driver as cu

from support import gpu, swap
from support.gpu import MiB, ok
from support.pages import DRAIN, MOVE_OUT, RUN
from support.swap import block_a_stream, filled, is_intact, unblock
from support.tranche import eventually

# The second block straddles the end of the first slice of 64 MiB.
SIZES = (62 * MiB, 10 * MiB)
TOTAL = sum(SIZES)


def cycle(pages, pinned):
    swap.obey(pages, DRAIN, MOVE_OUT)
    eventually(lambda: pages.pinned_bytes_of(0) == pinned)
    swap.obey(pages, RUN)


def refill(blocks, seed):
    return [swap.fill(address, size, seed + address) for address, size, _ in blocks]


@pytest.fixture
def blocks(pages, guest):
    """Of a guest that is awake and has a pinned copy."""
    blocks = guest.call(filled, *SIZES)
    pages.allow_pinning(TOTAL)
    cycle(pages, TOTAL)
    return blocks


@pytest.mark.contract
def test_each_suspend_writes_the_kept_copy_anew(pages, guest, blocks):
    for seed in (1, 2):
        assert is_intact(guest, blocks)
        assert (pages.pinned_bytes_of(0), swap.copy_bytes_of(guest.pid)) == (TOTAL, TOTAL)
        blocks = guest.call(refill, blocks, seed)
        cycle(pages, TOTAL)
    assert is_intact(guest, blocks)


@pytest.mark.contract
def test_a_copy_of_another_size_replaces_it(pages, guest, blocks):
    more = guest.call(filled, 32 * MiB)
    cycle(pages, TOTAL + 32 * MiB)
    assert is_intact(guest, blocks + more)
    assert [guest.call(gpu.free, address) for address, _, _ in blocks + more] == [0] * 3
    cycle(pages, 0)
    eventually(lambda: swap.copy_bytes_of(guest.pid) < TOTAL)


@pytest.mark.contract
def test_a_copy_that_is_a_little_smaller_pins_only_its_own_part(pages, guest, blocks):
    more = guest.call(filled, 4 * MiB)
    cycle(pages, TOTAL + 4 * MiB)
    assert guest.call(gpu.free, more[0][0]) == 0
    cycle(pages, TOTAL)
    more = guest.call(filled, 2 * MiB)
    cycle(pages, TOTAL + 2 * MiB)
    cycle(pages, TOTAL + 2 * MiB)
    assert swap.copy_bytes_of(guest.pid) == TOTAL + 4 * MiB
    assert is_intact(guest, blocks + more)


@pytest.mark.contract
def test_it_goes_back_after_a_suspend_that_may_not_keep_it(pages, guest, blocks):
    pages.allow_pinning(0)
    cycle(pages, 0)
    eventually(lambda: swap.copy_bytes_of(guest.pid) < TOTAL)
    assert is_intact(guest, blocks)


def start_again():
    ok(cu.cuDevicePrimaryCtxReset(0))
    return filled(*SIZES)


@pytest.mark.contract
def test_it_is_pinned_again_after_its_context_has_ended(pages, guest, blocks):
    blocks = guest.call(start_again)
    assert pages.pinned_bytes_of(0) == 0
    cycle(pages, TOTAL)
    assert is_intact(guest, blocks)


def test_a_drain_still_lapses_when_the_copy_no_longer_fits(pages, guest, blocks):
    guest.call(gpu.alloc, 32 * MiB)
    guest.call(block_a_stream)
    pages.order(DRAIN, drain_s=0.2)
    eventually(lambda: pages.failure_of(0) == 1)
    assert guest.call(unblock)
    assert pages.pinned_bytes_of(0) == TOTAL


def test_a_partition_at_its_cap_has_no_room_for_the_page_tables(pages, guest):
    blocks = guest.call(filled, *SIZES)
    pages.set_limit(guest.call(gpu.used))
    pages.allow_pinning(TOTAL)
    swap.obey(pages, MOVE_OUT, MOVE_OUT, RUN)
    eventually(lambda: swap.copy_bytes_of(guest.pid) < TOTAL)
    assert pages.pinned_bytes_of(0) == 0
    assert is_intact(guest, blocks)


@pytest.mark.contract
def test_orders_at_any_step_lose_nothing(pages, guest):
    blocks = guest.call(filled, *SIZES)
    for seed, allowed in enumerate([TOTAL, 0, TOTAL]):
        blocks = guest.call(refill, blocks, seed)
        pages.allow_pinning(allowed)
        swap.give_random_orders(pages, 40)
        cycle(pages, allowed)
        assert is_intact(guest, blocks)
