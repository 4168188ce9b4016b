"""A pod of the group. Activations go round a ring: from the leader, through each worker, and back."""

import json
import os
import socket
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
import torch.distributed as dist
from checkpoint import MAX_NEW_TOKENS, MODEL, require_model, split_layers
from stage import Stage
from transformers import AutoTokenizer

# LeaderWorkerSet sets these three, and torch.distributed needs no more.
LEADER = os.environ["LWS_LEADER_ADDRESS"]
SIZE = int(os.environ["LWS_GROUP_SIZE"])
RANK = int(os.environ["LWS_WORKER_INDEX"])

PREVIOUS, NEXT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
TIMEOUT = timedelta(minutes=2)  # to join the group, or to finish a step
MAX_PROMPT_TOKENS = 1024  # keeps a step within the timeout, and a pod within its memory limit


def send(hidden, start):
    dist.send(torch.tensor([start, hidden.shape[1]]), NEXT)
    dist.send(hidden, NEXT)


def receive(timeout):
    header = torch.empty(2, dtype=torch.long)
    dist.irecv(header, PREVIOUS).wait(timeout)
    start, length = header.tolist()
    hidden = torch.empty(1, length, stage.config.hidden_size)
    dist.recv(hidden, PREVIOUS)
    return hidden, start


@torch.inference_mode()
def work():
    while True:
        hidden, start = receive(timedelta(days=365))  # the next request may be a long time coming
        send(stage(hidden, start), start)


@torch.inference_mode()
def generate(prompt):
    """Greedy decoding. The whole prompt goes round the ring once, and then each new token does."""
    answer, start, tokens = [], 0, prompt
    while len(answer) < MAX_NEW_TOKENS and stage.config.eos_token_id not in answer:
        hidden = stage(stage.embed(torch.tensor([tokens])), start)
        if SIZE > 1:
            send(hidden, start)
            hidden, _ = receive(TIMEOUT)
        start += len(tokens)
        tokens = [stage.likeliest_token(hidden)]
        answer += tokens
    return answer


class Handler(BaseHTTPRequestHandler):
    one_at_a_time = threading.Lock()  # each pod caches one sequence

    def do_GET(self):
        self.reply(200, shares)

    def do_POST(self):
        try:
            prompt = self.read_prompt()
        except (ValueError, TypeError) as error:
            return self.reply(400, {"error": f"bad request: {error}"})
        with self.one_at_a_time:
            try:
                answer = generate(prompt)
            except RuntimeError as error:
                print(f"the ring is broken: {error}")
                os._exit(1)  # so that the group is recreated
        return self.reply(200, {"tokens": answer, "text": tokenizer.decode(answer, skip_special_tokens=True)})

    def read_prompt(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not isinstance(body, dict) or not isinstance(body.get("prompt"), str):
            raise ValueError('expected {"prompt": "TEXT"}')
        chat = [{"role": "user", "content": body["prompt"]}]
        tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        if len(tokens) > MAX_PROMPT_TOKENS:
            raise ValueError(f"the prompt has {len(tokens)} tokens, and the limit is {MAX_PROMPT_TOKENS}")
        return tokens

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


require_model()
torch.set_num_threads(1)  # the pods share one machine's cores
layers = split_layers(SIZE)[RANK]
stage = Stage(layers)
share = {
    "pod": socket.gethostname(),
    "layers": f"{layers[0]}-{layers[-1]}",
    "parameters": sum(weight.numel() for weight in stage.parameters()),
}
print(f"holding layers {share['layers']}, and joining {LEADER}")

dist.init_process_group("gloo", f"tcp://{LEADER}:29500", TIMEOUT, world_size=SIZE, rank=RANK)
shares = [None] * SIZE
dist.all_gather_object(shares, share)

if RANK == 0:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    ThreadingHTTPServer(("", 8080), Handler).serve_forever()
else:
    work()
