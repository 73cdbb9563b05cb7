"""A continuous-batching LLM engine with Qwen3-1.7B's shapes, random weights and no HTTP."""
