"""Writes a partition's directory as the daemon does, for tests that must change or damage it.

The offsets are spelt out here, apart from src/wire, so that a change to the released layout fails a test.
"""

import ctypes
import mmap
import platform
import struct
import time

from support.tranche import GUEST_LIBRARY

GRANT_BYTES = 2304
LEDGER_BYTES = 512 + 512 * 1024
FENCED, HELD, WATCHED, PACED, WAITING = 1, 2, 4, 8, 16
TIMESLICE, MPS = 1, 2
ZERO_ON_RELEASE, ZERO_ON_TAKING = 1, 2
RUN, COUNT, DRAIN, MOVE_OUT = range(4)


class Pages:
    def __init__(self, directory, uuids, limit, tier=TIMESLICE):
        self.directory = directory
        directory.mkdir()
        grant = struct.pack("<8sIIQII64s160x", b"TRCGRANT", 1, 0, 0, tier, len(uuids), b"by-hand")
        for uuid in uuids:
            grant += struct.pack("<48sQQQI52x", uuid.encode(), limit, 0, 528 << 20, 8)
        self.grant = self._create("grant", grant.ljust(GRANT_BYTES, b"\0"))
        self.ledger = self._create("ledger", struct.pack("<8sI", b"TRCLEDGR", 1).ljust(LEDGER_BYTES, b"\0"))
        self.env = {"TRANCHE_PARTITION_DIR": str(directory), "LD_PRELOAD": str(GUEST_LIBRARY)}

    def _create(self, name, content):
        (self.directory / name).write_bytes(content)
        with (self.directory / name).open("r+b") as file:
            return mmap.mmap(file.fileno(), 0)

    def set_fence(self, mask):
        memoryview(self.grant).cast("Q")[(256 + 56) // 8] = mask
        self.grant[12] |= FENCED

    def set_limit(self, limit):
        memoryview(self.grant).cast("Q")[(256 + 48) // 8] = limit

    def lend(self, mask, baseline, seconds=3600):
        struct.pack_into("<IQ", self.grant, 256 + 76, 1, baseline)
        self.lease(seconds)
        self.set_fence(mask)

    def lease(self, seconds):
        memoryview(self.grant).cast("Q")[12] = time.monotonic_ns() + int(seconds * 1e9)

    def pace(self, window_ns=1_000_000, limit_percent=0):
        struct.pack_into("<II", self.grant, 104, window_ns, limit_percent * 100)
        self.grant[12] |= PACED | WATCHED

    def set_waiting(self, waiting):
        self.grant[12] = self.grant[12] & ~WAITING | WAITING * waiting

    def hold(self, seconds):
        memoryview(self.grant).cast("Q")[2] = time.monotonic_ns() + int(seconds * 1e9)
        self.grant[12] |= HELD

    def release(self):
        self.grant[12] &= ~HELD

    def set_zeroing(self, bits):
        struct.pack_into("<I", self.grant, 132, bits)

    def allow_pinning(self, size):
        struct.pack_into("<Q", self.grant, 136, size)

    def order(self, step, drain_s=3600):
        memoryview(self.grant).cast("Q")[15] = time.monotonic_ns() + int(drain_s * 1e9)
        order = ctypes.c_uint32.from_buffer(self.grant, 112)
        order.value = (order.value | 0xFF) + 1 + step
        futex, wake = {"x86_64": 202, "aarch64": 98}[platform.machine()], 1
        ctypes.CDLL(None).syscall(futex, ctypes.byref(order), wake, 1024, None, None, 0)

    def failure_of(self, slot):
        """What the process has answered to the latest order: 0 for success, or None if it has yet to."""
        order, failure = struct.unpack_from("<IH", self.ledger, 512 + 512 * slot + 40)
        return failure if order == struct.unpack_from("<I", self.grant, 112)[0] else None

    def held_calls_of(self, slot):
        return struct.unpack_from("<I", self.ledger, 512 + 512 * slot + 64)[0]

    def pinned_bytes_of(self, slot):
        return struct.unpack_from("<Q", self.ledger, 512 + 512 * slot + 88)[0]

    def charged_bytes_of(self, slot):
        return struct.unpack_from("<Q", self.ledger, 512 + 512 * slot + 128)[0]

    def moved_bytes_of(self, slot):
        return struct.unpack_from("<Q", self.ledger, 512 + 512 * slot + 384)[0]

    @property
    def zeroed_bytes(self):
        return struct.unpack_from("<Q", self.ledger, 344)[0]

    @property
    def unfenced_launches(self):
        return struct.unpack_from("<Q", self.ledger, 32)[0]

    @property
    def first_process_is_active(self):
        return struct.unpack_from("<Q", self.ledger, 512 + 16)[0] != 0

    def _stopwatch_s(self, index):
        return struct.unpack_from("<Q", self.ledger, 40 + 16 * index)[0] / 1e9

    @property
    def busy_s(self):
        return self._stopwatch_s(0)

    @property
    def charged_s(self):
        return self._stopwatch_s(16)

    @property
    def throttled_s(self):
        return self._stopwatch_s(17)

    @property
    def first_process_asks_for_turns_until(self):
        return struct.unpack_from("<Q", self.ledger, 512 + 32)[0] / 1e9

    @property
    def first_process_asks_for_turns(self):
        return self.first_process_asks_for_turns_until != 0
