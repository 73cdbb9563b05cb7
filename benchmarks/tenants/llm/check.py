"""Holds the kernels and the graphs against the same decoder in plain float32 PyTorch, without a cache."""

import torch
from torch.nn import functional

from benchmarks.tenants.llm.engine import Engine
from benchmarks.tenants.llm.model import Model

# bf16 rounding through a few layers comes to about 0.01, and a wrong index or mask to 0.1 or more.
MAX_RELATIVE_ERROR = 0.03
# Rounding can reorder near ties, so a greedy token need only be this many standard deviations from the best logit.
MAX_LOGIT_SHORTFALL = 0.1


def reference_logits(model: Model, tokens: torch.Tensor) -> torch.Tensor:
    """The logits that follow each prefix of `tokens`."""
    shape = model.shape
    exponents = torch.arange(0, shape.head_size, 2, device=tokens.device) / shape.head_size
    angles = torch.arange(len(tokens), device=tokens.device)[:, None] / shape.rotary_base**exponents
    future = torch.ones(len(tokens), len(tokens), dtype=torch.bool, device=tokens.device).triu(1)

    def norm(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return rows * (rows.square().mean(-1, keepdim=True) + shape.norm_epsilon).rsqrt() * weight.float()

    def rotate(heads: torch.Tensor) -> torch.Tensor:
        low, high = heads.chunk(2, dim=-1)
        return torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], dim=-1)

    hidden = model.embedding[tokens].float()
    for layer in model.layers:
        qkv = norm(hidden, layer.attention_norm) @ layer.qkv.float().T
        query, key, value = qkv.view(len(tokens), -1, shape.head_size).transpose(0, 1).split(shape.qkv_heads)
        query, key = rotate(norm(query, layer.head_norms[0])), rotate(norm(key, layer.head_norms[1]))
        key, value = (heads.repeat_interleave(shape.query_heads // shape.kv_heads, dim=0) for heads in (key, value))
        weights = (query @ key.mT * shape.head_size**-0.5).masked_fill(future, float("-inf")).softmax(dim=-1)
        hidden = hidden + (weights @ value).transpose(0, 1).flatten(1) @ layer.attention_out.float().T
        gate, up = (norm(hidden, layer.mlp_norm) @ layer.gate_up.float().T).chunk(2, dim=-1)
        hidden = hidden + (functional.silu(gate) * up) @ layer.down.float().T
    return norm(hidden, model.final_norm) @ model.embedding.float().T


def kernel_error(model: Model, prompt_lengths: list[int], steps: int) -> float:
    """The worst relative error in the logits, over the prefills and `steps` decode steps of one uneven batch."""
    device = model.embedding.device
    texts = [torch.randint(model.shape.vocabulary, (length + steps,), device=device) for length in prompt_lengths]
    expected = torch.stack([reference_logits(model, text)[-steps - 1 :] for text in texts])
    slots = torch.randperm(model.shape.sequences, device=device)[: len(texts)]
    logits = [torch.cat([model.prefill(text[:-steps], slot) for text, slot in zip(texts, slots[:, None], strict=True)])]
    for step in range(steps):
        tokens = torch.stack([text[step - steps] for text in texts])
        logits.append(model.decode(tokens, slots, torch.tensor(prompt_lengths, device=device) + step))
    errors = (torch.stack(logits, dim=1).float() - expected).norm(dim=-1) / expected.norm(dim=-1)
    return float(errors.max())


def graph_shortfall(model: Model) -> float:
    """How far the engine's worst token is below the reference's choice, as sequences join a running batch."""
    shape = model.shape
    engine = Engine(model)
    texts: dict[int, list[int]] = {}
    for slot in torch.randperm(shape.sequences)[:3].tolist():
        prompt = torch.randint(shape.vocabulary, (shape.prompt_tokens,))
        engine.prefill(slot, prompt)
        texts[slot] = [*prompt.tolist(), engine.last_token(slot)]
        engine.set_batch(list(texts))
        for _ in range(3):
            engine.decode()
            for running, text in texts.items():
                text.append(engine.last_token(running))

    shortfalls = []
    for text in texts.values():
        tokens = torch.tensor(text, device=model.embedding.device)
        logits = reference_logits(model, tokens[:-1])[shape.prompt_tokens - 1 :]
        chosen = logits.gather(1, tokens[shape.prompt_tokens :, None])[:, 0]
        shortfalls.append((logits.amax(dim=1) - chosen) / logits.std(dim=1))
    return float(torch.cat(shortfalls).max())


def check(model: Model) -> bool:
    # A short sequence, where every key matters; one that crosses into a new chunk; and one of the served length.
    error = kernel_error(model, [3, 126, model.shape.prompt_tokens], steps=4)
    shortfall = graph_shortfall(model)
    print(f"kernels: relative error {error:.4f} (at most {MAX_RELATIVE_ERROR})")
    print(f"graphs: worst token {shortfall:.4f} deviations below the best (at most {MAX_LOGIT_SHORTFALL})")
    return error <= MAX_RELATIVE_ERROR and shortfall <= MAX_LOGIT_SHORTFALL
