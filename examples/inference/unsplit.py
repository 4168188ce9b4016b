"""The answer to compare with: transformers' own greedy generation, on the whole model in one process."""

import json
import sys

import torch
from checkpoint import MAX_NEW_TOKENS, MODEL
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

logging.disable_progress_bar()
torch.set_num_threads(1)  # as in the pods, so that sums round alike
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

chat = [{"role": "user", "content": json.load(sys.stdin)}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
output = model.generate(**prompt, do_sample=False, max_new_tokens=MAX_NEW_TOKENS)
tokens = output[0, prompt["input_ids"].shape[1] :].tolist()
json.dump({"tokens": tokens, "parameters": model.num_parameters()}, sys.stdout)
