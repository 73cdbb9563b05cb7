"""A compiled JAX loop of matrix products. The total that JAX reports is its pool's limit, 75% of the card."""

import jax
import jax.numpy as jnp
import numpy as np
from report import report


@jax.jit
def iterate(state, weights):
    return jax.lax.scan(lambda state, weight: ((state @ weight) % 7, state.sum(axis=0)), state, weights)


def allocate(size):
    return jnp.ones(size // 4, jnp.float32).block_until_ready()


device = jax.devices("gpu")[0]
numbers = np.random.default_rng(0).integers(0, 7, (9, 128, 128)).astype(np.float32)
results = iterate(numbers[0], numbers[1:])
report([np.asarray(result) for result in results], allocate, device.memory_stats()["bytes_limit"])
