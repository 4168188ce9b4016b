"""The image that scripts/kubernetes builds for its node, built for covey."""

import hashlib
import json
import platform
import shutil
import subprocess
from pathlib import Path

BUSYBOX = "busybox:latest"


def busybox_archive(scratch: Path) -> str:
    """The path of a `docker save` archive."""
    image = scratch / "image"
    programs = image / "root/bin"
    programs.mkdir(parents=True)
    subprocess.run(
        [shutil.copy(shutil.which("busybox") or "busybox", programs), "--install", programs], check=True
    )
    subprocess.run(["tar", "-C", "root", "-cf", "layer.tar", "."], cwd=image, check=True)
    layer = hashlib.sha256((image / "layer.tar").read_bytes()).hexdigest()
    files = {
        "config.json": {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{layer}"]},
        },
        "manifest.json": [{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [BUSYBOX]}],
    }
    for name, content in files.items():
        (image / name).write_text(json.dumps(content))
    subprocess.run(["tar", "-cf", "busybox.tar", *files, "layer.tar"], cwd=image, check=True)
    return str(image / "busybox.tar")
