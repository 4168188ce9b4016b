"""Describes the installed covey's public surface. Run it with a release's Python to record that release's."""

import inspect
import io
import json
import re
import sys
from contextlib import redirect_stdout, suppress
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

from covey import Cluster

APP = Path(__file__).with_name("app.yaml")
MORE = """
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {matchLabels: {app: web}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: host, command: ["true"]}]}}}
"""


def output_of(*arguments):
    """Runs the command in this process, since a process for each help page would take seconds."""
    main = entry_points(group="console_scripts")["covey"].load()
    with (
        patch("sys.argv", ["covey", *arguments]),
        redirect_stdout(io.StringIO()) as out,
        suppress(SystemExit),
    ):
        main()
    return out.getvalue()


def commands(*words):
    """Each command, and each spelling of its flags. `=` marks a flag that takes a value."""
    page, name = output_of(*words, "--help"), " ".join(("covey", *words))
    options, _, subcommands = page.partition("\nOptions:")[2].partition("\nCommands:")
    yield name
    for flags, value in re.findall(r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)( \S)?", options, re.MULTILINE):
        yield from (f"{name} {flag}{'=' if value else ''}" for flag in re.split(", | / ", flags))
    for subcommand in re.findall(r"^  ([a-z][\w-]*)", subcommands, re.MULTILINE):
        yield from commands(*words, subcommand)


def fields(value, path):
    path = path.replace(".causes[].causes[]", ".causes[]")  # how deep `why` goes is not promised
    yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from fields(member, f"{path}[]")


def json_fields(cluster):
    cluster.apply(APP, MORE)
    cluster.wait()
    cluster.faults.node_down("node-3")
    stuck = cluster.get("statefulset/web")["spec"]
    stuck["template"]["spec"]["nodeSelector"] = {"absent": "label"}
    cluster.apply({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": stuck})
    cluster.wait("db-0", condition="PodScheduled=False")
    with suppress(TimeoutError):
        cluster.wait("statefulset/db", timeout=0.3)
    for command in ("status", "why statefulset/db", "why", "route web-0 front", "timeline", "fault list"):
        words = command.split()
        yield from fields(json.loads(output_of(*words, "-o", "json", "--dir", str(cluster.dir))), words[0])


def signatures(kind, prefix):
    """Each method's parameters, as in `*command` or `timeout=60`. None for any other attribute."""
    for name, member in inspect.getmembers(kind):
        if not name.startswith("_") or (name in ("__init__", "__enter__") and kind is Cluster):
            function = getattr(member, "__func__", member)  # a class method comes bound
            yield f"{prefix}.{name}", parameters(function) if inspect.isfunction(function) else None


def parameters(function):
    given = list(inspect.signature(function).parameters.values())[1:]
    spelled = [(p.kind is p.KEYWORD_ONLY, str(p.replace(annotation=p.empty))) for p in given]
    return {
        "positional": [text for keyword, text in spelled if not keyword],
        "keyword": [text for keyword, text in spelled if keyword],
    }


def describe():
    with Cluster(simulate=True, offline=True, nodes=4) as cluster:
        return {
            "python": dict([*signatures(Cluster, "Cluster"), *signatures(type(cluster.faults), "faults")]),
            "commands": sorted(commands()),
            "json": sorted(set(json_fields(cluster))),
        }


if __name__ == "__main__":
    json.dump(describe(), sys.stdout, indent=1)
    print()
