"""The compute-bound tenant as a worker.

The command {"style": "short", "start_at": T, "stop_at": U} launches batches without a break, and the reply has T and
then the time at which each batch ended. Those come from events, so they are right however long a launch is held up.
The command {"releases": [T, ...]} runs a small job at each time, and the reply has how long each took.
"""

import gc
import time
from collections import deque
from collections.abc import Sequence
from itertools import cycle

from benchmarks.tenants.arithmetic.card import Card, Style
from benchmarks.tenants.channel import Channel, Message, sleep_until

KERNELS_PER_JOB = 10


class CardChannel(Channel):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self._card = card

    def drain(self) -> None:
        self._card.synchronize()

    def describe(self) -> Message:
        return {"total_bytes": self._card.total_bytes()}


def keep_busy(card: Card, style: Style, events: Sequence[object], start_at: float, stop_at: float) -> list[float]:
    origin, *ring = events
    card.record(origin)
    card.synchronize()
    origin_at = time.monotonic()
    sleep_until(start_at)
    ends = [start_at]
    in_flight: deque[object] = deque()
    for event in cycle(ring):
        style.launch_batch()
        card.record(event)
        in_flight.append(event)
        if len(in_flight) == style.depth:
            ends.append(origin_at + card.seconds_between(origin, in_flight.popleft()))
        if time.monotonic() >= stop_at:
            break
    return ends + [origin_at + card.seconds_between(origin, event) for event in in_flight]


def respond(card: Card, release_at: float) -> float:
    sleep_until(release_at)
    # Not from the release, so that neither a late wake-up nor a slow job before this one counts.
    started_at = time.monotonic()
    card.launch(KERNELS_PER_JOB)
    card.synchronize()
    return time.monotonic() - started_at


def main() -> None:
    card = Card()
    with CardChannel(card) as channel:
        events = [card.new_event() for _ in range(1 + max(style.depth for style in card.styles.values()))]
        for style in card.styles.values():
            style.launch_batch()
        card.synchronize()
        gc.disable()
        channel.announce()
        for command in channel.commands():
            if "releases" in command:
                channel.reply({"responses_s": [respond(card, release_at) for release_at in command["releases"]]})
            else:
                style = card.styles[command["style"]]
                channel.reply({"ends": keep_busy(card, style, events, command["start_at"], command["stop_at"])})


if __name__ == "__main__":
    main()
