"""cuBLAS on a blocking stream and CuPy's own kernels on the default one, which only their implicit order keeps right.

The products are modulo a prime, so they are exact and never forget a wrong value.
"""

import cupy
import numpy as np
from moving import Probe, run

DEFAULT_STREAM = 0

numbers = np.random.default_rng(0)
state = cupy.asarray(numbers.integers(0, 251, (256, 256)).astype(np.float32))
weights = cupy.asarray(numbers.integers(0, 4, (256, 256)).astype(np.float32))
product = cupy.empty_like(state)
blocking = cupy.cuda.Stream()
probe = Probe()


def iterate():
    probe.mark(DEFAULT_STREAM)
    with blocking:
        cupy.dot(state, weights, out=product)
    cupy.add(product, 1, out=product)
    probe.linger(DEFAULT_STREAM)
    cupy.fmod(product, 251, out=state)
    return probe.end_iteration(DEFAULT_STREAM)


run(probe, iterate, lambda: [state.get()])
