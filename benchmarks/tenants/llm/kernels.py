"""The Triton kernels between the model's matrix products, each behind a function that launches it.

Batch size, cache capacity and sequence lengths reach a kernel only through its grid, its tensors or an unspecialised
argument, so each kernel is compiled once. All tensors are contiguous. A cache is [slot, KV head, position, head size].
"""

import torch
import triton
import triton.language as tl

# Attention is split along the keys into chunks of this many, so that even one sequence fills most of a card.
CHUNK_TOKENS = 128
MAX_CHUNKS = 16
# The fewest rows that `tl.dot` takes. The query heads that share a KV head are padded to it.
DOT_ROWS = 16


@triton.jit
def _add_norm(
    residual: tl.tensor, update: tl.tensor, weight: tl.tensor, width: tl.constexpr, epsilon: tl.constexpr
) -> None:
    columns = tl.arange(0, width)
    offsets = tl.program_id(0) * width + columns
    total = tl.load(residual + offsets).to(tl.float32) + tl.load(update + offsets).to(tl.float32)
    tl.store(residual + offsets, total)
    scale = tl.rsqrt(tl.sum(total * total, axis=0) / width + epsilon)
    tl.store(update + offsets, total * scale * tl.load(weight + columns).to(tl.float32))


def add_norm(residual: torch.Tensor, update: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    """Adds `update` to `residual`, then overwrites `update` with the sum's RMS norm and returns it."""
    rows, width = residual.shape
    _add_norm[(rows,)](residual, update, weight, width, epsilon, num_warps=8)
    return update


@triton.jit
def _norm_rotate(
    heads: tl.tensor, weight: tl.tensor, cos: tl.tensor, sin: tl.tensor, half: tl.constexpr, epsilon: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Normalises and rotates in place the heads whose first halves `heads` points at, and returns both halves."""
    columns = tl.arange(0, half)[None, :]
    low = tl.load(heads).to(tl.float32)
    high = tl.load(heads + half).to(tl.float32)
    scale = tl.rsqrt(tl.sum(low * low + high * high, axis=1) / (2 * half) + epsilon)[:, None]
    low *= scale * tl.load(weight + columns).to(tl.float32)
    high *= scale * tl.load(weight + half + columns).to(tl.float32)
    rotated_low = low * cos - high * sin
    rotated_high = high * cos + low * sin
    tl.store(heads, rotated_low)
    tl.store(heads + half, rotated_high)
    return rotated_low, rotated_high


@triton.jit(do_not_specialize=["capacity"])
def _rotate_and_cache(
    qkv: tl.tensor,
    head_norms: tl.tensor,
    rotations: tl.tensor,
    slots: tl.tensor,
    positions: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    capacity: tl.tensor,
    query_heads: tl.constexpr,
    kv_heads: tl.constexpr,
    size: tl.constexpr,
    epsilon: tl.constexpr,
) -> None:
    half: tl.constexpr = size // 2
    row = tl.program_id(0)
    position = tl.load(positions + row)
    columns = tl.arange(0, half)[None, :]
    cos = tl.load(rotations + position * size + columns)
    sin = tl.load(rotations + position * size + half + columns)
    token = qkv + row * (query_heads + 2 * kv_heads) * size + columns
    _norm_rotate(token + tl.arange(0, query_heads)[:, None] * size, head_norms, cos, sin, half, epsilon)

    heads = tl.arange(0, kv_heads)[:, None]
    cached = ((tl.load(slots + row) * kv_heads + heads) * capacity + position) * size + columns
    low, high = _norm_rotate(token + (query_heads + heads) * size, head_norms + size, cos, sin, half, epsilon)
    tl.store(keys + cached, low)
    tl.store(keys + cached + half, high)
    value = token + (query_heads + kv_heads + heads) * size
    tl.store(values + cached, tl.load(value))
    tl.store(values + cached + half, tl.load(value + half))


def rotate_and_cache(
    qkv: torch.Tensor,
    head_norms: torch.Tensor,
    rotations: torch.Tensor,
    slots: torch.Tensor,
    positions: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    epsilon: float,
) -> None:
    """Normalises and rotates the queries and keys of `qkv` [row, head, size] in place, and caches keys and values.

    `head_norms` holds the queries' and the keys' norm weights; a row of `rotations`, a position's cosines then sines.
    """
    rows, heads, size = qkv.shape
    _, kv_heads, capacity, _ = keys.shape
    _rotate_and_cache[(rows,)](
        qkv,
        head_norms,
        rotations,
        slots,
        positions,
        keys,
        values,
        capacity,
        heads - 2 * kv_heads,
        kv_heads,
        size,
        epsilon,
    )


@triton.jit(do_not_specialize=["capacity"])
def _attend_chunk(
    qkv: tl.tensor,
    slots: tl.tensor,
    positions: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    partials: tl.tensor,
    log_weights: tl.tensor,
    capacity: tl.tensor,
    query_heads: tl.constexpr,
    kv_heads: tl.constexpr,
    size: tl.constexpr,
    scale: tl.constexpr,
    chunk_tokens: tl.constexpr,
    max_chunks: tl.constexpr,
    dot_rows: tl.constexpr,
) -> None:
    group: tl.constexpr = query_heads // kv_heads
    chunk = tl.program_id(0)
    kv_head = tl.program_id(1)
    row = tl.program_id(2)
    last = tl.load(positions + row).to(tl.int32)
    if chunk * chunk_tokens <= last:
        columns = tl.arange(0, size)[None, :]
        tokens = chunk * chunk_tokens + tl.arange(0, chunk_tokens)
        written = tokens <= last
        first = (tl.load(slots + row) * kv_heads + kv_head) * capacity * size
        cached = tokens[:, None] * size + columns
        key = tl.load(keys + first + cached, mask=written[:, None], other=0.0)
        value = tl.load(values + first + cached, mask=written[:, None], other=0.0)

        heads = kv_head * group + tl.arange(0, dot_rows)
        real = tl.arange(0, dot_rows) < group
        queries = qkv + (row * (query_heads + 2 * kv_heads) + heads[:, None]) * size + columns
        query = tl.load(queries, mask=real[:, None], other=0.0)
        scores = tl.where(written[None, :], tl.dot(query, tl.trans(key)) * scale, float("-inf"))
        peak = tl.max(scores, axis=1)
        weights = tl.exp(scores - peak[:, None])
        total = tl.sum(weights, axis=1)
        partial = tl.dot(weights.to(value.dtype), value) / total[:, None]

        results = (row * query_heads + heads) * max_chunks + chunk
        tl.store(partials + results[:, None] * size + columns, partial, mask=real[:, None])
        tl.store(log_weights + results, peak + tl.log(total), mask=real)


@triton.jit
def _merge_chunks(
    partials: tl.tensor,
    log_weights: tl.tensor,
    positions: tl.tensor,
    output: tl.tensor,
    query_heads: tl.constexpr,
    size: tl.constexpr,
    chunk_tokens: tl.constexpr,
    max_chunks: tl.constexpr,
) -> None:
    row = tl.program_id(1)
    head = row * query_heads + tl.program_id(0)
    columns = tl.arange(0, size)
    chunks = tl.arange(0, max_chunks)
    written = chunks * chunk_tokens <= tl.load(positions + row)
    results = head * max_chunks + chunks
    logs = tl.load(log_weights + results, mask=written, other=float("-inf"))
    weights = tl.exp(logs - tl.max(logs, axis=0))
    partial = tl.load(partials + results[:, None] * size + columns[None, :], mask=written[:, None], other=0.0)
    tl.store(output + head * size + columns, tl.sum(partial * weights[:, None], axis=0) / tl.sum(weights, axis=0))


def attend_to_cache(
    qkv: torch.Tensor, slots: torch.Tensor, positions: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
) -> torch.Tensor:
    """Split-K attention of each row's queries over its slot of the cache, up to and including its position."""
    rows, heads, size = qkv.shape
    _, kv_heads, capacity, _ = keys.shape
    query_heads = heads - 2 * kv_heads
    chunks = triton.cdiv(capacity, CHUNK_TOKENS)
    if chunks > MAX_CHUNKS:
        raise ValueError(f"attention takes at most {MAX_CHUNKS * CHUNK_TOKENS} tokens, not {capacity}")
    partials = qkv.new_empty((rows, query_heads, MAX_CHUNKS, size), dtype=torch.float32)
    log_weights = qkv.new_empty((rows, query_heads, MAX_CHUNKS), dtype=torch.float32)
    output = qkv.new_empty((rows, query_heads * size))
    _attend_chunk[(chunks, kv_heads, rows)](
        qkv,
        slots,
        positions,
        keys,
        values,
        partials,
        log_weights,
        capacity,
        query_heads,
        kv_heads,
        size,
        size**-0.5,
        CHUNK_TOKENS,
        MAX_CHUNKS,
        DOT_ROWS,
    )
    _merge_chunks[(query_heads, rows)](
        partials, log_weights, positions, output, query_heads, size, CHUNK_TOKENS, MAX_CHUNKS
    )
    return output


@triton.jit
def _gated_silu(gate_up: tl.tensor, output: tl.tensor, width: tl.constexpr, block: tl.constexpr) -> None:
    row = tl.program_id(1)
    columns = tl.program_id(0) * block + tl.arange(0, block)
    inside = columns < width
    gate = tl.load(gate_up + row * 2 * width + columns, mask=inside, other=0.0).to(tl.float32)
    up = tl.load(gate_up + (row * 2 + 1) * width + columns, mask=inside, other=0.0).to(tl.float32)
    tl.store(output + row * width + columns, gate * tl.sigmoid(gate) * up, mask=inside)


def gated_silu(gate_up: torch.Tensor) -> torch.Tensor:
    """SiLU of the first half of each row, times its second half."""
    rows, width, block = gate_up.shape[0], gate_up.shape[1] // 2, 1024
    output = gate_up.new_empty((rows, width))
    _gated_silu[(triton.cdiv(width, block), rows)](gate_up, output, width, block)
    return output
