"""Puts the demo to work from inside its network:  covey run -f demo.yaml -- python3 show.py"""

import subprocess
import sys

from rpc import call


def covey(*arguments):
    print(f"\n$ covey {' '.join(arguments)}", flush=True)
    subprocess.run(["covey", *arguments], check=True)


def record(member, entry):
    keepers = call(f"{member}.ledger", "write", entry=entry)
    print(
        f"  {member}: " + (f"kept by {', '.join(keepers)}" if keepers else "refused, no majority"), flush=True
    )
    return keepers


covey("status")
for group, below in enumerate((1_000_000, 10_000_000)):
    shares = call(f"primes-{group}.primes-{group}", "count", below=below)
    answer = f"{sum(shares.values()):,} primes below {below:,}"
    print(f"\nGroup {group} finds {answer}:")
    print("  " + " + ".join(f"{found:,} ({pod})" for pod, found in shares.items()))
    record("ledger-0", answer)

covey("fault", "partition", "ledger-0", "app=ledger")
outcomes = [record(member, "written during the partition") for member in ("ledger-0", "ledger-1")]
covey("fault", "heal")
outcomes.append(record("ledger-0", "written after it"))
sys.exit([bool(outcome) for outcome in outcomes] != [False, True, True])
