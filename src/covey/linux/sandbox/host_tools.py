"""Provides env, setpriv and setsid inside a sandbox. They come from the host, as an image may lack them."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

#: Maps a program's name to the arguments that run it inside a sandbox.
Tools = Mapping[str, tuple[str, ...]]

TOOLS_MOUNT_PATH = "/dev/.covey"
_NAMES = ("env", "setpriv", "setsid")
_LOADER = re.compile(r"ld(-|64\.|\.so)")


@cache
def program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/bin:/bin")
    if found is None:
        raise FileNotFoundError(f"{name} is not installed; `covey doctor` says how to get it")
    return os.path.abspath(found)


def host_tools() -> Tools:
    return {name: (program(name),) for name in _NAMES}


def pack_tools(directory: Path) -> Tools:
    """Copies the programs, their libraries and the loader into `directory`, to mount at TOOLS_MOUNT_PATH."""
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)
    tools = {}
    for name in _NAMES:
        listing = subprocess.run([program("ldd"), program(name)], capture_output=True, text=True, check=False)
        libraries = [Path(path) for path in re.findall(r"(/\S+) \(0x", listing.stdout)]
        for source in (Path(program(name)), *libraries):
            if not (directory / source.name).exists():
                shutil.copyfile(source, directory / source.name)
                (directory / source.name).chmod(0o755)
        loader = next((library.name for library in libraries if _LOADER.match(library.name)), None)
        prefix = (f"{TOOLS_MOUNT_PATH}/{loader}", "--library-path", TOOLS_MOUNT_PATH) if loader else ()
        tools[name] = (*prefix, f"{TOOLS_MOUNT_PATH}/{name}")
    return tools
