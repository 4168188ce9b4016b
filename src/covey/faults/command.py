"""How a kind of fault declares its command.

One async function serves both `covey fault KIND` and `cluster.faults.KIND(...)`. Its docstring is the help,
its parameters after the `Injector` are the arguments and options, and it returns the fault that it made.
"""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from typing import Annotated, Any, Concatenate, Generic, Literal, ParamSpec, Protocol, get_args

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj
from covey.faults.fault import Fault
from covey.faults.handle import FaultHandle
from covey.faults.target import Target

_P = ParamSpec("_P")


@dataclass(frozen=True, slots=True)
class Argument:
    """Annotates a parameter that is positional on the command line."""

    completes: Literal["pod", "node"]
    #: Its name on the command line, where that differs from its name in Python.
    name: str = ""


@dataclass(frozen=True, slots=True)
class Option:
    """Annotates a parameter that is a flag on the command line."""

    flags: tuple[str, ...]
    help: str
    metavar: str | None = None


# On the command line, a parameter of several types is given as text.
Side = Annotated[str | Sequence[str], Argument("pod")]
Pods = Annotated[str | Sequence[str], Argument("pod", name="a")]
Duration = Annotated[
    float | str | None, Option(("--for",), "End it after this long: 500ms, 10s, 5m.", "TIME")
]
Namespace = Annotated[
    str | None, Option(("--namespace", "-n"), "[default: default for a name, all for a selector]", "NAME")
]


class Injector(Protocol):
    """What a command may ask of the running cluster. `covey.ops.faults` implements it."""

    async def find_pods(self, given: str | Sequence[str], namespace: str | None) -> tuple[Target, list[Obj]]:
        """Resolves names or a selector. With no namespace, a name is in `default` and a selector in all."""

    async def find_node(self, name: str) -> Obj: ...

    async def create(self, spec: Obj, duration: float | str | None = None) -> Fault:
        """Returns once the fault is in force."""

    async def delete(self, fault: Obj) -> None: ...

    async def wait_for_pods(self, condition: Callable[[ClusterState], bool]) -> None: ...


class CommandRunner(Protocol):
    def _run(self, command: Callable[[Injector], Awaitable[Fault]]) -> FaultHandle: ...

    def _check_types(self, method: Any) -> Any:
        """Returns the method, wrapped so that it checks its arguments against its signature."""


class FaultKind(Generic[_P]):
    """A kind of fault. As an attribute of a `CommandRunner`, it is a method with the command's signature."""

    def __init__(
        self,
        fault_type: type[Fault],
        command: Callable[Concatenate[Injector, _P], Awaitable[Fault]],
        enforcer: str,
        simulated: bool,
    ) -> None:
        self.name = fault_type.kind
        self.fault_type = fault_type
        self.command = command
        self.enforcer = enforcer
        self.simulated = simulated
        self.help = inspect.getdoc(command) or ""
        _, *self.parameters = inspect.signature(command).parameters.values()

    def __get__(self, runner: CommandRunner | None, owner: type) -> Callable[_P, FaultHandle]:
        def method(runner: CommandRunner, /, *args: _P.args, **kwargs: _P.kwargs) -> FaultHandle:
            __tracebackhide__ = True
            return runner._run(lambda injector: self.command(injector, *args, **kwargs))

        # So that help() and inspect.signature() show an ordinary method.
        function: Any = update_wrapper(method, self.command, ("__name__", "__qualname__", "__doc__"))
        first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        plain = [p.replace(annotation=get_args(p.annotation)[0]) for p in self.parameters]
        function.__signature__ = inspect.Signature([first, *plain], return_annotation=FaultHandle)
        function = runner._check_types(function) if runner else function
        bound: Callable[_P, FaultHandle] = function.__get__(runner, owner)
        return bound


def fault_kind(
    fault_type: type[Fault], *, enforcer: str, simulated: bool = False
) -> Callable[[Callable[Concatenate[Injector, _P], Awaitable[Fault]]], FaultKind[_P]]:
    """Decorates a command.

    `enforcer` names an `Enforcer` as `module:Class`, so that it is imported only when the agent needs it.
    A `simulated` kind works under --simulate too, by its plan alone.
    """
    return lambda command: FaultKind(fault_type, command, enforcer, simulated)
