"""Draws the LLM's p99 TPOT against the trainer's speed, as the LLM's request varies, from the results of `elastic`.

Several results are merged, so the curve and the baselines may come from separate runs on the same card.
"""

import argparse
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.contest import ALONE, FIXED, MPS, MPS_PRIORITY, TIME_SLICING, TRANCHE, TRANCHE_TIMESLICE
from benchmarks.pieces.elastic import CURVE_ARMS, LIGHT, REQUEST_PERCENT, TPOT, TRAINER

Pooled = Mapping[str, Mapping[str, float]]

LABEL_WIDTH = 32
WIDTH, HEIGHT = 640, 400
LEFT, RIGHT, TOP, BOTTOM = 56, 614, 16, 352
# With no background, these have enough contrast on both white and near-black.
GREY, BLUE, ORANGE = "#7b828c", "#2f81f7", "#cf6a1d"
REQUESTS = dict(sorted({TRANCHE: REQUEST_PERCENT, **CURVE_ARMS}.items(), key=lambda item: item[1]))
POINTS = {
    MPS: "MPS",
    MPS_PRIORITY: "MPS with priority",
    TIME_SLICING: "time-slicing",
    FIXED: "fixed fence",
    TRANCHE_TIMESLICE: "Tranche, timeslice tier",
}
TICKS_MS = [step * 10**power for power in range(-2, 4) for step in (1, 1.5, 2, 3, 5, 7)]


@dataclass(frozen=True)
class Axes:
    low_percent: int
    low_ms: float
    high_ms: float

    def x(self, percent: float) -> float:
        return LEFT + (RIGHT - LEFT) * (percent - self.low_percent) / (100 - self.low_percent)

    def y(self, tpot_ms: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * math.log(tpot_ms / self.low_ms) / math.log(self.high_ms / self.low_ms)


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = GREY) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def line(points: Sequence[tuple[float, float]], style: str) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" {style}/>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'


def grid(axes: Axes) -> Iterator[str]:
    faint = f'stroke="{GREY}" stroke-opacity="0.2"'
    for percent in range(axes.low_percent, 101, 10):
        yield line([(axes.x(percent), TOP), (axes.x(percent), BOTTOM)], faint)
        yield text(axes.x(percent), BOTTOM + 18, f"{percent}%")
    for tick_ms in TICKS_MS:
        if axes.low_ms <= tick_ms <= axes.high_ms:
            yield line([(LEFT, axes.y(tick_ms)), (RIGHT, axes.y(tick_ms))], faint)
            yield text(LEFT - 8, axes.y(tick_ms) + 4, f"{tick_ms:g}", "end")
    yield text((LEFT + RIGHT) / 2, HEIGHT - 8, "the trainer's speed, as a share of its speed alone")
    yield f'<g transform="rotate(-90)">{text(-(TOP + BOTTOM) / 2, 16, "p99 TPOT of the LLM, ms")}</g>'


def marks(axes: Axes, places: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    alone_y = places[ALONE][1]
    yield line([(LEFT, alone_y), (RIGHT, alone_y)], f'stroke="{GREY}" stroke-dasharray="5 4"')
    yield text(RIGHT - 6, alone_y + 15, "the LLM alone", "end")
    for arm, label in POINTS.items():
        if arm in places:
            x, y = places[arm]
            yield dot(x, y, ORANGE)
            yield text(x - 8, y + 4, label, "end", ORANGE) if x > WIDTH / 2 else text(x, y - 9, label, colour=ORANGE)
    curve = {percent: places[arm] for arm, percent in REQUESTS.items() if arm in places}
    yield line(list(curve.values()), f'stroke="{BLUE}" stroke-width="2"')
    last_x, raised = math.inf, False
    for percent, (x, y) in sorted(curve.items(), reverse=True):
        raised = abs(x - last_x) < LABEL_WIDTH and not raised
        last_x = x
        yield dot(x, y, BLUE)
        yield text(x - 4, y - (25 if raised else 9), f"{percent}%", colour=BLUE)
    yield text(LEFT + 10, TOP + 18, "Tranche, by the LLM's request", "start", BLUE)


def draw(pooled: Pooled) -> str:
    percents = {arm: 100 * numbers[TRAINER.key] / pooled[ALONE][TRAINER.key] for arm, numbers in pooled.items()}
    tpots_ms = {arm: numbers[TPOT.key] for arm, numbers in pooled.items()}
    low_percent = max(0, 10 * math.floor((min(percents.values()) - 5) / 10))
    axes = Axes(low_percent, min(tpots_ms.values()) / 1.25, max(tpots_ms.values()) * 1.25)
    places = {arm: (axes.x(percents[arm]), axes.y(tpots_ms[arm])) for arm in pooled}
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" height="{HEIGHT}"'
            ' font-family="sans-serif" font-size="13" role="img">',
            "<title>The LLM's p99 TPOT against the trainer's speed</title>",
            *grid(axes),
            *marks(axes, places),
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.curve", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", metavar="RESULT.json")
    parser.add_argument("out", type=Path, metavar="OUT.svg")
    arguments = parser.parse_args()
    if arguments.out.suffix != ".svg":
        parser.error(f"the last argument is the file to write, and {arguments.out} doesn't end in .svg")
    pooled: dict[str, Mapping[str, float]] = {}
    for path in arguments.results:
        try:
            pooled |= json.loads(path.read_text())["raw"]["pooled"][LIGHT.label]
        except (OSError, ValueError, LookupError, TypeError) as error:
            parser.error(f"{path} is not a result of elastic: {error!r}")
    if ALONE not in pooled:
        parser.error(f"the trainer's speed alone is missing; add a result of elastic that has the arm {ALONE}")
    arguments.out.write_text(draw(pooled))


if __name__ == "__main__":
    main()
