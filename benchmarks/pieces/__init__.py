"""The pieces. Each measures its own baselines, so that it can run alone and on any card."""

from benchmarks.harness.results import Piece
from benchmarks.pieces import alone, eager, host, launch, mixed, pair, signals

PIECES = {
    piece.name: piece
    for piece in [
        Piece("host", host.measure, simulated=True),
        Piece("launch", launch.measure),
        Piece("alone", alone.measure),
        Piece("eager", eager.measure),
        Piece("pair", pair.measure),
        Piece("mixed", mixed.measure),
        # Last, because under MPS it is the one most likely to disturb whatever follows.
        Piece("signals", signals.measure),
    ]
}
