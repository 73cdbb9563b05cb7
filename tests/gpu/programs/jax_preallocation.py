"""Lets JAX take its pool, then prints the pool's limit and the memory that `nvidia-smi` shows as used."""

import json
import subprocess

import jax
import jax.numpy as jnp

device = jax.devices("gpu")[0]
assert int(jnp.arange(10).sum()) == 45
query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
used_mib = int(subprocess.check_output(query, timeout=60))
print(json.dumps({"pool_bytes": device.memory_stats()["bytes_limit"], "used_bytes": used_mib << 20}))
