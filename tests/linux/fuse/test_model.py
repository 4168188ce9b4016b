"""Runs random operations on the filesystem, on a plain directory and on a model of what has been synced.

Without a fault, the filesystem must answer as the plain directory does. After a power loss, it must hold
exactly what the model says.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.linux.fuse.mounts import mounted, needs_fuse
from tests.support.isolation import isolated

pytestmark = needs_fuse
SEEDS = range(int(os.environ.get("COVEY_MODEL_SEEDS", "40")))


@dataclass(eq=False)
class File:
    data: bytes = b""
    synced: bytes = b""


@dataclass(eq=False)
class Directory:
    entries: dict = field(default_factory=dict)


@dataclass(eq=False)
class Step:
    """A change of names: what each (directory, name) holds after it."""

    result: dict
    made: object = None
    removed: object = None
    moves_directory: bool = False
    synced: bool = False

    def touches(self, directory):
        return any(parent is directory for parent, _ in self.result)

    def needs(self, earlier):
        return (
            self.result.keys() & earlier.result.keys()
            or self.touches(earlier.made)
            or any(map(earlier.touches, (self.removed, *self.result.values())))
            or (self.moves_directory and earlier.moves_directory)
        )


class Model:
    """Where the filesystem undoes the unsynced steps, this replays the synced ones on an empty tree."""

    def __init__(self):
        self.root, self.steps = Directory(), []

    def slot(self, path):
        parent, name = os.path.split(path)
        return self.at(parent), name

    def at(self, path):
        if path in ("", "."):
            return self.root
        directory, name = self.slot(path)
        return directory.entries.get(name)

    def step(self, result, **details):
        self.steps.append(Step(result, **details))
        _assign(result)

    def apply(self, op, path, other, offset, data):
        node = self.at(path)
        match op:
            case "write":
                if node is None:
                    self.step({self.slot(path): (node := File())})
                node.data = node.data[:offset].ljust(offset, b"\0") + data + node.data[offset + len(data) :]
            case "truncate":
                node.data = node.data[:offset].ljust(offset, b"\0")
            case "mkdir":
                self.step({self.slot(path): (made := Directory())}, made=made)
            case "unlink" | "rmdir":
                self.step({self.slot(path): None}, removed=node)
            case "link":
                self.step({self.slot(other): node})
            case "rename" | "exchange" if node is not self.at(other):
                there, across = self.at(other), self.slot(path)[0] is not self.slot(other)[0]
                back, removed = (there, None) if op == "exchange" else (None, there)
                moves = across and Directory in (type(node), type(back))
                self.step(
                    {self.slot(path): back, self.slot(other): node}, removed=removed, moves_directory=moves
                )
            case "sync":
                self.sync(node)

    def sync(self, node):
        if isinstance(node, File):
            node.synced = node.data
        for step in self.steps:
            step.synced |= step.touches(node) or step.made is node

    def lose_power(self):
        kept = []
        for step in reversed(self.steps):
            if step.synced or any(later.needs(step) for later in kept):
                kept.insert(0, step)
        for step in self.steps:
            _assign(dict.fromkeys(step.result))
        for step in kept:
            _assign(step.result)
            step.synced = True
            for file in (node for node in step.result.values() if isinstance(node, File)):
                file.data = file.synced
        self.steps = kept

    def walk(self, directory=None, prefix=""):
        for name, node in (directory or self.root).entries.items():
            yield prefix + name, node
            if isinstance(node, Directory):
                yield from self.walk(node, f"{prefix}{name}/")

    def tree(self):
        nodes = dict(self.walk())
        links = list(nodes.values())
        return {path: isinstance(n, File) and (n.data, links.count(n)) for path, n in nodes.items()}


def _assign(result):
    for (directory, name), node in result.items():
        directory.entries.pop(name, None)
        if node:
            directory.entries[name] = node


def tree(top):
    paths = Path(top).rglob("*")
    return {str(p.relative_to(top)): p.is_file() and (p.read_bytes(), p.stat().st_nlink) for p in paths}


CODE = {
    "write": "write({0}, {3}, {2})",
    "truncate": "os.truncate({0}, {2})",
    "mkdir": "os.mkdir({0})",
    "unlink": "os.unlink({0})",
    "rmdir": "os.rmdir({0})",
    "link": "os.link({0}, {1})",
    "rename": "os.rename({0}, {1})",
    "exchange": "ctypes.CDLL(None).renameat2(-100, {0}.encode(), -100, {1}.encode(), 2) and 'refused'",
    "sync": "sync({0})",
}
OPS = [*CODE, "write", "write", "mkdir", "rename", "rename", "sync"]


def draw(rng, model):
    nodes = dict(model.walk())
    directories = ["", *(f"{path}/" for path, node in nodes.items() if isinstance(node, Directory))]
    op, (path, other) = rng.choice(OPS), (rng.choice(directories) + rng.choice("xyz") for _ in range(2))
    if op not in ("write", "mkdir"):
        path = rng.choice([*nodes, "." if op == "sync" else path])
    return op, path, other, rng.choice([0, 1, 4095, 4096, 9000]), rng.randbytes(rng.choice([1, 3, 5000]))


@pytest.mark.parametrize("shared", [False, True])
@isolated
async def test_it_agrees_with_the_model(tmp_path, shared):
    async with mounted(tmp_path) as disk:
        user = await disk.user("a")
        other = await disk.user("b") if shared else None
        for seed in SEEDS[shared::2]:
            rng, model, top, plain = random.Random(seed), Model(), disk.path / str(seed), tmp_path / "plain"
            top.mkdir()
            for _ in range(3):
                shutil.rmtree(plain, ignore_errors=True)
                shutil.copytree(top, plain, copy_function=_copy_with_links())
                for _ in range(rng.randrange(30)):
                    op, *arguments = draw(rng, model)
                    code = CODE[op].format(*map(repr, arguments))
                    answer = user(f"os.chdir('{top}')", code)
                    assert answer == user(f"os.chdir('{plain}')", code), (seed, op)
                    if not isinstance(answer, str):
                        model.apply(op, *arguments)
                assert tree(top) == tree(plain) == model.tree(), seed
                if other:
                    other(f"write('of-b-{seed}', b'kept')")
                await disk.mount.lose("a")
                model.lose_power()
                assert tree(top) == tree(f"/proc/self/fd/{disk.below}/{seed}") == model.tree(), seed
                assert not other or (disk.path / f"of-b-{seed}").read_bytes() == b"kept"
        assert os.listdir(disk.undo) == ["blocks"]


def _copy_with_links():
    copies = {}

    def copy(source, target):
        first = copies.setdefault(os.stat(source).st_ino, target)
        return shutil.copyfile(source, target) if first == target else os.link(first, target)

    return copy
