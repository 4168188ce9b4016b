"""Where the model's files are, and which of its layers each pod takes."""

import json
import sys
from pathlib import Path

MODEL = Path(".inference/model")
MAX_NEW_TOKENS = 48


def require_model():
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        if not (MODEL / name).is_file():
            sys.exit(f"error: {MODEL.absolute() / name} is missing. `make inference` downloads the model.")


def split_layers(size):
    """The layers of each pod: consecutive, and as even as can be."""
    count = json.loads((MODEL / "config.json").read_text())["num_hidden_layers"]
    if not 1 <= size <= count:
        sys.exit(f"error: size must be from 1 to {count}, the model's number of layers, and is {size}")
    return [range(count * rank // size, count * (rank + 1) // size) for rank in range(size)]
