"""A member of a quorum. It is Ready, and takes a write, only while it reaches a majority."""

import socket
import sys
from pathlib import Path

from rpc import call, in_parallel, serve

MEMBERS = sys.argv[1:]
ENTRIES = Path("/data/entries")


def on_a_majority(method, **arguments):
    answers = in_parallel(lambda member: call(member, method, timeout=0.5, **arguments), MEMBERS)
    agreeing = list(filter(None, answers))
    return agreeing if len(agreeing) > len(MEMBERS) // 2 else None


def name():
    return socket.gethostname()


def ready():
    return on_a_majority("name")


def keep(entry):
    with ENTRIES.open("a") as entries:
        print(entry, file=entries)
    print(f"kept: {entry}")
    return name()


def write(entry):
    return ready() and on_a_majority("keep", entry=entry)


print(f"{socket.getfqdn()} looks for {', '.join(MEMBERS)}")
serve(name, ready, keep, write)
