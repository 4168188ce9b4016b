"""One pod's share of a Llama model. Only that share is read from the weights' file."""

import torch
from checkpoint import MODEL
from safetensors import safe_open
from transformers import AutoConfig, DynamicCache
from transformers.masking_utils import create_causal_mask
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRMSNorm, LlamaRotaryEmbedding


def load(module, name):
    """Give a module its weights. Pods compute in float32, which every CPU does quickly."""
    with safe_open(MODEL / "model.safetensors", "pt") as file:
        weights = {key: file.get_tensor(f"model.{name}.{key}").float() for key in module.state_dict()}
    module.load_state_dict(weights, assign=True)
    return module


class Stage(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.config = config = AutoConfig.from_pretrained(MODEL, attn_implementation="sdpa")
        self.rotary = LlamaRotaryEmbedding(config)
        with torch.device("meta"):  # allocates no weights, since load() replaces them
            self.layers = torch.nn.ModuleList(
                load(LlamaDecoderLayer(config, slot), f"layers.{layer}") for slot, layer in enumerate(layers)
            )
            # The model's input and output share one matrix, so the leader holds both ends.
            if 0 in layers:
                self.embed = load(torch.nn.Embedding(config.vocab_size, config.hidden_size), "embed_tokens")
                self.norm = load(LlamaRMSNorm(config.hidden_size, config.rms_norm_eps), "norm")

    def forward(self, hidden, start):
        """Run this pod's layers on the tokens from position `start`. Earlier ones are in the cache."""
        if start == 0:
            self.cache = DynamicCache()
        positions = torch.arange(start, start + hidden.shape[1]).unsqueeze(0)
        mask = create_causal_mask(self.config, hidden, None, cache=self.cache, position_ids=positions)
        rotation = self.rotary(hidden, positions)
        for layer in self.layers:
            hidden = layer(hidden, attention_mask=mask, position_embeddings=rotation, cache=self.cache)
        return hidden

    def likeliest_token(self, hidden):
        """The next token, given the output of the model's last layer."""
        logits = torch.nn.functional.linear(self.norm(hidden)[:, -1:], self.embed.weight)
        return int(logits.argmax())
