"""Images built in tests, and Debian's docker-registry on loopback to serve them."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
import urllib.request
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pytest
import zstandard

from tests.support.programs import program
from tests.support.waiting import until

OCI = "application/vnd.oci.image"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
COMPRESSORS = {"": bytes, "+gzip": lambda data: gzip.compress(data, 1, mtime=0), "+zstd": zstandard.compress}


def entry(name, kind, content=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content)
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, content


def file(name, content="", mode=0o644, **attributes):
    data = content.encode() if isinstance(content, str) else content
    return entry(name, tarfile.REGTYPE, data, mode=mode, **attributes)


def directory(name, mode=0o755, **attributes):
    return entry(name, tarfile.DIRTYPE, mode=mode, **attributes)


def symlink(name, target, **attributes):
    return entry(name, tarfile.SYMTYPE, linkname=str(target), **attributes)


def hardlink(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def host_programs(**names):
    """Entries that put this machine's programs in /bin (name inside=name here), with their libraries."""
    libraries = set()
    for name in names.values():
        linked = subprocess.run(["ldd", program(name)], capture_output=True, text=True).stdout
        libraries.update(re.findall(r"(/\S+) \(0x", linked))
    sources = {f"bin/{inside}": program(name) for inside, name in names.items()} | {p: p for p in libraries}
    return [file(name.lstrip("/"), Path(path).read_bytes(), 0o755) for name, path in sorted(sources.items())]


@cache
def busybox_layer():
    """A shell and its tools, with the users root and app (1000)."""
    applets = subprocess.run([program("busybox"), "--list"], capture_output=True, text=True).stdout.split()
    return tar(
        *host_programs(busybox="busybox"),
        *(symlink(f"bin/{applet}", "busybox") for applet in applets if applet != "busybox"),
        directory("tmp", 0o1777),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"),
        file("etc/group", "root:x:0:\napp:x:1001:\n"),
    )


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def descriptor(media_type, data):
    return {"mediaType": media_type, "digest": digest(data), "size": len(data)}


@dataclass
class Built:
    """A manifest or an index, and everything that it refers to."""

    media_type: str
    manifest: bytes
    blobs: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    @property
    def digest(self):
        return digest(self.manifest)

    @property
    def layers(self):
        return [layer["digest"] for layer in json.loads(self.manifest)["layers"]]

    def contents(self):
        below = {key: data for child in self.children for key, data in child.contents().items()}
        return {self.digest: self.manifest, **self.blobs, **below}


def build(*layers, compression="+gzip", docker=False, diff_ids=None, **config):
    """An image of these tar archives. `config` is as OCI spells it: Entrypoint, Env, User..."""
    rootfs = {"type": "layers", "diff_ids": diff_ids or list(map(digest, layers))}
    settings = json.dumps({"os": "linux", "architecture": ARCHITECTURE, "config": config, "rootfs": rootfs})
    types = (f"{OCI}.manifest.v1+json", f"{OCI}.config.v1+json", f"{OCI}.layer.v1.tar{compression}")
    if docker:
        kinds = ("distribution.manifest.v2+json", "container.image.v1+json", "image.rootfs.diff.tar.gzip")
        types = [f"application/vnd.docker.{kind}" for kind in kinds]
    stored = list(map(COMPRESSORS[compression], layers))
    manifest = {"schemaVersion": 2, "mediaType": types[0], "config": descriptor(types[1], settings.encode())}
    manifest["layers"] = [descriptor(types[2], data) for data in stored]
    return Built(
        types[0], json.dumps(manifest).encode(), {digest(b): b for b in (settings.encode(), *stored)}
    )


def index(**by_architecture):
    entries = [
        descriptor(image.media_type, image.manifest) | {"platform": {"os": "linux", "architecture": name}}
        for name, image in by_architecture.items()
    ]
    document = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": entries}
    return Built(document["mediaType"], json.dumps(document).encode(), {}, list(by_architecture.values()))


def oci_archive(image, name=None):
    top = descriptor(image.media_type, image.manifest)
    top["annotations"] = {"org.opencontainers.image.ref.name": name} if name else {}
    return tar(
        file("oci-layout", '{"imageLayoutVersion": "1.0.0"}'),
        *(file(f"blobs/{key.replace(':', '/')}", data) for key, data in image.contents().items()),
        file("index.json", json.dumps({"schemaVersion": 2, "manifests": [top]})),
    )


@dataclass
class Registry:
    host: str

    def push(self, name, image):
        """Store the image as `repository:tag`, and return its full name."""
        repository, _, tag = name.partition(":")
        for child in image.children:
            self.push(f"{repository}:{child.digest}", child)
        base = f"http://{self.host}/v2/{repository}"
        for key, data in image.blobs.items():
            upload = _request("POST", f"{base}/blobs/uploads/", b"")["Location"]
            _request("PUT", f"{upload}&digest={key}", data)
        _request("PUT", f"{base}/manifests/{tag}", image.manifest, image.media_type)
        return f"{self.host}/{name}"


def _request(method, url, data, content_type="application/octet-stream"):
    request = urllib.request.Request(url, data, {"Content-Type": content_type}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return response.headers


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    home = tmp_path_factory.mktemp("registry")
    storage = {"filesystem": {"rootdirectory": str(home / "data")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}
    (home / "config.yml").write_text(json.dumps(settings))
    with open(home / "log", "wb") as log:
        command = [program("docker-registry"), "serve", home / "config.yml"]
        process = subprocess.Popen(command, stdout=log, stderr=log, env={"PATH": os.defpath})
    try:
        yield Registry(until(lambda: re.search(r"listening on ([\d.:]+)", (home / "log").read_text()))[1])
    finally:
        process.kill()
        process.wait()
