"""Ways in which a guest may ruin its own ledger. Each takes the open file, and a seeded source of choices."""

import contextlib
import os
import random
import socket
import struct
import threading
import time
from pathlib import Path

from support.pages import LEDGER_BYTES

SLOT = 512  # the first one's offset, and the size of each
CONTEXTS, SWAPPER, CHARGED = SLOT + 12, SLOT + 28, SLOT + 128
LARGE = [2**32 - 1, 2**32, 2**40, 2**49]  # more than the card has, and less than the daemon takes for damage
EXTREME = [0, 1, *LARGE, 2**50, 2**63 - 1, 2**63, 2**64 - 1]


def put(ledger, offset, value, form="<Q"):
    os.pwrite(ledger, struct.pack(form, value), offset)


def inflate(ledger, choices):
    """Leaves alone the words that say what kind of guest it is."""
    put(ledger, CONTEXTS, choices.choice([48, 1000]), "<I")
    for offset in [*range(16, SLOT, 8), SLOT + 16, *range(SLOT + 32, 2 * SLOT, 8)]:
        put(ledger, offset, choices.choice(LARGE))


def regress(ledger, _):
    """Passes for a guest of the first release."""
    put(ledger, SWAPPER - 4, 0)


def scatter(ledger, choices):
    put(ledger, 12, choices.getrandbits(32), "<I")
    for offset in [
        CHARGED,
        *choices.sample(range(16, 4 * SLOT, 8), 60),
        *choices.sample(range(16, LEDGER_BYTES, 8), 60),
    ]:
        put(ledger, offset, choices.choice([*EXTREME, choices.getrandbits(64)]))


def blank(ledger, _):
    os.pwrite(ledger, bytes(2 * SLOT - 12), 12)


def destroy(ledger, choices):
    os.pwrite(ledger, choices.randbytes(16 * SLOT), 0)


def truncate(ledger, choices):
    os.ftruncate(ledger, choices.choice([0, 7, SLOT + 3]))


WAYS = {way.__name__: way for way in (inflate, regress, scatter, blank, destroy, truncate)}


def keep_scribbling(way, seed):
    """In an agent. It never closes the ledger, which would give up its slot."""
    directory, choices = Path(os.environ["TRANCHE_PARTITION_DIR"]), random.Random(seed)
    ledger = os.open(directory / "ledger", os.O_RDWR)
    sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def scribble():
        while True:
            WAYS[way](ledger, choices)
            with contextlib.suppress(OSError):
                sender.sendto(choices.randbytes(choices.choice([0, 1, 8, 9, 60_000])), str(directory / "guest.sock"))
            time.sleep(0.01)

    threading.Thread(target=scribble, daemon=True).start()
