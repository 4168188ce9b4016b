"""A CDI specification laid out as nvidia-ctk lays it out, over stand-ins for the devices and the driver."""

import os
from pathlib import Path

import yaml

from covey.api.well_known import GPU

LIBRARY = "/usr/lib/stand-in/libcuda.so.999.1"
# Like NVIDIA's hooks, it finds the container's root through the state on its input, and writes there.
_LINKING_HOOK = r"""#!/bin/sh -e
bundle=$(tr -d ' \n' | sed 's/.*"bundle":"\([^"]*\)".*/\1/')
root=$(sed 's/.*"root": {"path": "\([^"]*\)".*/\1/' "$bundle/config.json")
ln -s "${3%::*}" "$root${3#*::}"
"""


def device(name, *paths):
    return {"name": name, "containerEdits": {"deviceNodes": [{"path": path} for path in paths]}}


def specification(*devices, **common):
    return {"cdiVersion": "0.7.0", "kind": GPU, "devices": list(devices), "containerEdits": common}


def limits(count):
    return {"limits": {GPU: count}}


class StandInHost:
    """Each GPU is a plain file that holds its name. /dev/nvidiactl is a terminal, and so a real device."""

    def __init__(self, directory: Path, count: int):
        self.directory, self.file = directory, directory / "cdi" / "nvidia.yaml"
        self.terminal, self._control = os.openpty()
        os.fchmod(self._control, 0o666)
        nodes = [
            {"path": f"/dev/nvidia{n}", "hostPath": self._write(f"nvidia{n}", f"gpu-{n}\n", 0o666)}
            for n in range(count)
        ]
        names = [(name, [node]) for n, node in enumerate(nodes) for name in (str(n), f"GPU-{n}a2b")]
        linking = ["nvidia-cdi-hook", "create-symlinks", "--link", f"{LIBRARY}::/usr/lib/stand-in/libcuda.so"]
        # It ends without reading its input, as a hook may.
        logging = ["sh", "-c", f'echo "$WORD" >> {self._write("hook.log", "", 0o666)}']
        program = self._write("nvidia-cdi-hook", _LINKING_HOOK, 0o755)
        library = self._write("libcuda", "the driver\n", 0o644)
        self.spec = specification(
            *(
                {"name": name, "containerEdits": {"deviceNodes": own}}
                for name, own in (*names, ("all", nodes))
            ),
            deviceNodes=[{"path": "/dev/nvidiactl", "hostPath": os.ttyname(self._control)}],
            mounts=[{"hostPath": library, "containerPath": LIBRARY, "options": ["ro", "nodev", "rbind"]}],
            env=["NVIDIA_VISIBLE_DEVICES=void"],
            additionalGids=[44],
            hooks=[
                {"hookName": "createContainer", "path": program, "args": linking},
                {"hookName": "createContainer", "path": "/bin/sh", "args": logging, "env": ["WORD=ran"]},
            ],
        )
        self.file.parent.mkdir()
        self.save()

    def save(self):
        draft = self.file.with_suffix(".tmp")
        draft.write_text("---\n" + yaml.safe_dump(self.spec))
        draft.rename(self.file)

    def close(self):
        os.close(self.terminal)
        os.close(self._control)

    def _write(self, name, text, mode):
        path = self.directory / name
        path.write_text(text)
        path.chmod(mode)
        return str(path)
