"""A compiled chain of matrix products modulo a prime, which is exact and never forgets a wrong value."""

import jax
import jax.numpy as jnp
import numpy as np
from moving import Probe, run

WIDTH = 4096


@jax.jit
def advance(state, weights):
    for _ in range(3):
        # Full precision is slow enough to keep the GPU behind the host.
        state = (jnp.matmul(state, weights, precision="highest") + 1) % 251
    return state


numbers = np.random.default_rng(0)
device = jax.devices("gpu")[0]
state = jax.device_put(numbers.integers(0, 251, (512, WIDTH)).astype(np.float32), device)
weights = jax.device_put(numbers.integers(0, 4, (WIDTH, WIDTH)).astype(np.float32), device)
probe = Probe()
stream = probe.new_stream()


def iterate():
    global state
    probe.mark(stream)
    state = advance(state, weights)
    return probe.end_iteration(stream, state)


run(probe, iterate, lambda: [np.asarray(state)])
