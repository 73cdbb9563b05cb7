"""The sizes of the model and of its requests."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    """By default Qwen3-1.7B: 3.2 GiB of bf16 weights, and 8.75 GiB of keys and values for 64 sequences."""

    layers: int = 28
    hidden: int = 2048
    query_heads: int = 16
    kv_heads: int = 8
    head_size: int = 128
    mlp: int = 6144
    vocabulary: int = 151_936
    norm_epsilon: float = 1e-6
    rotary_base: float = 1e6
    sequences: int = 64
    prompt_tokens: int = 1024
    output_tokens: int = 256

    @property
    def max_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    @property
    def qkv_heads(self) -> list[int]:
        """How many heads of the fused projection are queries, keys and values."""
        return [self.query_heads, self.kv_heads, self.kv_heads]


# Keeps every width that a kernel is compiled for, so that a trial run also fills Triton's cache for the full model.
SMALL = Shape(layers=2, vocabulary=4096, sequences=8, output_tokens=32)
