"""Builds image archives, such as the one that scripts/kubernetes builds for its node."""

import gzip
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
    return docker_archive(image, BUSYBOX, [image / "layer.tar"])


def docker_archive(folder: Path, tag: str, layers: list[Path], *, compress: bool = False) -> str:
    """The layers are in `folder`, and are compressed in place."""
    diff_ids = [f"sha256:{hashlib.sha256(layer.read_bytes()).hexdigest()}" for layer in layers]
    for layer in layers if compress else ():
        layer.write_bytes(gzip.compress(layer.read_bytes(), compresslevel=6))
    names = [layer.name for layer in layers]
    files = {
        "config.json": {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        },
        "manifest.json": [{"Config": "config.json", "Layers": names, "RepoTags": [tag]}],
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    subprocess.run(["tar", "-cf", "image.tar", *files, *names], cwd=folder, check=True)
    return str(folder / "image.tar")
