"""Installs twelve operators' CustomResourceDefinitions, which are in ../shared/operators where that exists.

covey's definitions of upstream LWS's kinds cannot be replaced, so those are moved to other groups. Conversion
webhooks are left out, as their pods do not run.
"""

import gzip
import time
from pathlib import Path

from bench.api_steps import until
from bench.clusters import Parts, Starter
from bench.results import Comparison, Measurements
from covey.api.manifest.parse import parse_manifests
from covey.api.objects import Obj, has_condition, name_of
from covey.api.resources import CRDS, LWS_KINDS


def operators() -> list[Path]:
    return sorted((Path(__file__).resolve().parents[2] / "shared/operators").glob("*.yaml.gz"))


ROUNDS = 2 if operators() else 0
_COMPARISONS = (
    Comparison("Installing twelve operators' definitions", "time", "s", 2),
    Comparison("Memory then (PSS)", "memory", "MiB", 4),
)
COMPARISONS = _COMPARISONS if ROUNDS else ()


def definitions_of(operator: Path) -> list[Obj]:
    crds = [obj for obj in _objects(gzip.decompress(operator.read_bytes())) if obj["kind"] == CRDS.kind]
    return [crd | {"spec": crd["spec"] | {"conversion": {"strategy": "None"}}} for crd in crds]


def samples_of(operator: Path) -> list[Obj]:
    return _objects(operator.with_name(operator.name.replace(".yaml.gz", ".samples.yaml")).read_bytes())


def _objects(data: bytes) -> list[Obj]:
    for group in {resource.group for resource in LWS_KINDS}:
        data = data.replace(group.encode(), group.replace("x-k8s.io", "example.com").encode())
    return [document.obj for document in parse_manifests(data, "an operator")]


async def measure(start: Starter, into: Measurements) -> None:
    crds = {name_of(crd): crd for operator in operators() for crd in definitions_of(operator)}
    with start(Parts.API) as cluster:
        async with cluster.client() as client:
            began = time.monotonic()
            for crd in crds.values():
                await client.create(CRDS, crd)
            await until(
                client, CRDS, lambda stored: all(has_condition(each, "Established") for each in stored)
            )
            into["time"].append(time.monotonic() - began)
            await cluster.processes.cpu_seconds_when_idle()
            into["memory"].append(cluster.processes.memory_mib())
