"""The list of kinds: what each stores, and how it appears in Python and on the command line."""

import inspect
import subprocess
import sys
from pkgutil import iter_modules, resolve_name

import pytest

import covey.faults
from covey.faults.enforcer import Enforcer
from covey.faults.kill.planner import KillFault
from covey.faults.kinds import KINDS
from covey.faults.node_down.planner import NodeDownFault
from covey.faults.partition.planner import PartitionFault
from covey.faults.pause.planner import PauseFault
from covey.faults.planner import read_fault
from covey.faults.target import Target
from covey.testing.faults import Faults

POD = {"namespace": "default", "name": "db-0", "uid": "1"}
SIDES = [{"namespace": "x", "pod": "db-0", "selector": ""}, {"namespace": "", "pod": "", "selector": "a=b"}]


def test_every_folder_is_listed_and_its_enforcer_loads():
    folders = {module.name for module in iter_modules(covey.faults.__path__) if module.ispkg}
    assert folders == {name.replace("-", "_") for name in KINDS}
    assert all(issubclass(resolve_name(kind.enforcer), Enforcer) for kind in KINDS.values())


@pytest.mark.parametrize(
    ("built", "stored", "description"),
    [
        (
            PartitionFault.spec(Target("x", pod="db-0"), Target("", selector="a=b"), one_way=True),
            {"kind": "partition", "sides": SIDES, "oneWay": True},
            "partition db-0 (in x) -x-> a=b",
        ),
        (PauseFault.spec([{"metadata": POD}]), {"kind": "pause", "pods": [POD]}, "pause db-0"),
        (KillFault.spec([{"metadata": POD}]), {"kind": "kill", "pods": [POD]}, "kill db-0"),
        (NodeDownFault.spec("n"), {"kind": "node-down", "node": "n"}, "node-down n"),
    ],
)
def test_stored_specs(built, stored, description):
    assert built == stored
    assert str(read_fault({"spec": stored})) == description


@pytest.mark.parametrize(
    "spec",
    [
        None,
        {"kind": "flood"},
        {"kind": ["pause"]},
        {"kind": "pause", "pods": ["db-0"]},
        {"kind": "partition", "sides": SIDES[:1]},
        {"kind": "partition", "sides": [SIDES[0], {"namespace": "", "selector": "a=b; c"}]},
    ],
)
def test_a_malformed_spec_is_no_fault(spec):
    assert read_fault({"spec": spec}) is None


def test_a_kind_is_an_ordinary_method():
    parameters = (
        "pods: str | collections.abc.Sequence[str], *, "
        "duration: float | str | None = None, namespace: str | None = None"
    )
    result = "covey.faults.handle.FaultHandle"
    assert str(inspect.signature(Faults.pause)) == f"(self, {parameters}) -> {result}"
    assert str(inspect.signature(Faults(None).pause)) == f"({parameters}) -> {result}"


@pytest.mark.parametrize("name", KINDS)
def test_a_wrong_type_names_its_argument(name):
    method, parameters = getattr(Faults(None), name.replace("-", "_")), KINDS[name].parameters
    required = {p.name: "db-0" for p in parameters if p.default is p.empty}
    for parameter in parameters:
        with pytest.raises(TypeError, match=f": {parameter.name} must be .*, not object"):
            method(**{**required, parameter.name: object()})


def test_the_main_help_imports_no_fault():
    script = (
        "import sys; from covey.cli.main import create_app; create_app()(['--help'], standalone_mode=False);"
        "sys.exit('covey.faults' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "Break the cluster on purpose." in done.stdout
