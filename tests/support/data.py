"""Claims, and files to put in them."""

import os


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def fill(path):
    for name in ("a/1", "a/2", "b/c/3"):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(name)
    return path


def is_whole(path):
    return all((path / name).read_text() == name for name in ("a/1", "a/2", "b/c/3"))


def make_deep(top, depth=1200):
    """Deeper than Python's recursion limit, and longer than PATH_MAX."""
    current = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("level", dir_fd=current)
        below = os.open("level", os.O_RDONLY, dir_fd=current)
        os.close(current)
        current = below
    os.close(os.open("bottom", os.O_CREAT, dir_fd=current))
    os.close(current)
