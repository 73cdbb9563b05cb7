"""Greedy generation by a small Llama with random weights."""

import torch
from report import report_torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=2048,
    hidden_size=256,
    intermediate_size=512,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    pad_token_id=0,
)
model = LlamaForCausalLM(config).cuda().eval()
prompts = torch.randint(3, config.vocab_size, (2, 16), device="cuda")
output = model.generate(
    prompts,
    attention_mask=torch.ones_like(prompts),
    do_sample=False,
    max_new_tokens=16,
    return_dict_in_generate=True,
    output_logits=True,
)
report_torch([output.sequences, *output.logits])
