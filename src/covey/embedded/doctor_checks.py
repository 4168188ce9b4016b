"""The checks of `covey doctor` that need new namespaces: `python -m covey.embedded.doctor_checks NAME`."""

import asyncio
import subprocess
import sys
from collections.abc import Callable

from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace
from covey.linux.net.router import Router
from covey.linux.syscalls import Namespace, unshare

_NFT_RULESET = """table ip doctor {
    chain pre {
        type nat hook prerouting priority dstnat;
        ct mark set numgen inc mod 2;
        ip daddr 10.96.0.2 dnat to 10.244.0.2;
    }
}
"""


async def _attach_a_pod() -> None:
    await (await Router.start()).attach("10.244.0.2")


def _run(*command: str, input: str = "") -> None:
    subprocess.run(command, input=input, text=True, check=True)


_CHECKS: dict[str, Callable[[], None]] = {
    "namespaces": enter_mount_namespace,
    "network": lambda: asyncio.run(_attach_a_pod()),
    "rules": lambda: _run("nft", "-f", "-", input=_NFT_RULESET),
    "sandbox": lambda: _run("bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"),
}

if __name__ == "__main__":
    try:
        enter_user_namespace()
        unshare(Namespace.NET)
        _CHECKS[sys.argv[1]]()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
