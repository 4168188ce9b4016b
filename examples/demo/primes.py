"""A member of a group that counts primes. The leader shares a range out among the group, by name."""

import os
import socket
from math import isqrt

from rpc import call, in_parallel, serve

LEADER, _, DOMAIN = os.environ["LWS_LEADER_ADDRESS"].partition(".")
WORKERS = [f"{LEADER}-{index}" for index in range(1, int(os.environ["LWS_GROUP_SIZE"]))]
GROUP = [LEADER, *WORKERS]


def ready():
    return True


def sieve(start, stop):
    start, stop = max(2, int(start)), int(stop)
    is_prime = bytearray([1]) * (stop - start)
    for factor in range(2, isqrt(stop) + 1):
        first = max(factor * factor, start + -start % factor) - start
        is_prime[first::factor] = bytes(len(is_prime[first::factor]))
    found = is_prime.count(1)
    print(f"{found:,} primes from {start:,} to {stop:,}")
    return found


def count(below):
    edges = [int(below) * share // len(GROUP) for share in range(len(GROUP) + 1)]

    def ask(share):
        return call(f"{GROUP[share]}.{DOMAIN}", "sieve", start=edges[share], stop=edges[share + 1])

    return dict(zip(GROUP, in_parallel(ask, range(len(GROUP))), strict=True))


print(f"{socket.getfqdn()} follows {LEADER}")
serve(ready, sieve, count)
