"""Asks the split model, kills a worker, and asks again. `make inference` runs it inside a cluster."""

import argparse
import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import yaml
from checkpoint import require_model, split_layers

import covey

HERE = Path(__file__).parent
PROMPT = "Why is the sky blue?"


def call(method, path, body=None):
    connection = HTTPConnection("llm-leader", 8080, timeout=120)  # the Service
    connection.request(method, path, body and json.dumps(body))
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(f"error: {json.load(response)['error']}")
    return json.load(response)


def ask(prompt):
    began = time.monotonic()
    answer = call("POST", "/generate", {"prompt": prompt})
    print(f"\nPrompt: {prompt!r}\nAnswer: {answer['text']!r}")
    print(f"  {len(answer['tokens'])} tokens in {time.monotonic() - began:.1f} s")
    return answer["tokens"]


def run_unsplit(prompt):
    command = ["python3", HERE / "unsplit.py"]  # the Python on PATH, which has torch, as in the pods
    return json.loads(subprocess.check_output(command, input=json.dumps(prompt), text=True))


def compare(tokens, unsplit):
    if tokens != unsplit["tokens"]:
        sys.exit(f"error: the tokens differ\n  split:   {tokens}\n  unsplit: {unsplit['tokens']}")
    print(f"  the same tokens as the unsplit model of {unsplit['parameters']:,} parameters")


def start(cluster, size):
    lws, service = yaml.safe_load_all((HERE / "inference.yaml").read_text())
    group = lws["spec"]["leaderWorkerTemplate"]
    if size is not None:
        group["size"] = size
    split_layers(group["size"])  # refuses a bad size before any pod starts
    print(f"Starting a group of {group['size']}")
    cluster.apply(lws, service)
    cluster.wait(timeout=180)


def kill_and_wait(cluster, pod, leader):
    print(f"\nKilling {pod}")
    before = len(cluster.timeline())
    cluster.faults.kill(pod)
    # The old group still looks ready for a moment, so first wait for its leader to go.
    deadline = time.monotonic() + 60
    while (leader, "Deleted") not in [
        (entry["name"], entry["type"]) for entry in cluster.timeline()[before:]
    ]:
        if time.monotonic() > deadline:
            sys.exit("error: the group was not recreated")
        time.sleep(0.2)
    cluster.wait(timeout=180)
    for entry in cluster.timeline()[before:]:
        what = entry.get("reason", entry["type"])
        if what in ("RecreateGroup", "Deleted", "Created") or (entry["name"], what) == (leader, "Ready"):
            print(f"  {entry['time'][11:23]}  {entry['name']:8} {entry['message']}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--prompt", default=PROMPT)
parser.add_argument("--size", type=int, help="pods in the group, if not as in inference.yaml")
arguments = parser.parse_args()
require_model()

with covey.Cluster.attach() as cluster:
    start(cluster, arguments.size)
    shares = call("GET", "/health")
    for share in shares:
        print(f"  {share['pod']:8} layers {share['layers']:6} {share['parameters']:11,} parameters")
    tokens = ask(arguments.prompt)
    unsplit = run_unsplit(arguments.prompt)
    compare(tokens, unsplit)
    kill_and_wait(cluster, shares[-1]["pod"], leader=shares[0]["pod"])
    compare(ask(arguments.prompt), unsplit)
