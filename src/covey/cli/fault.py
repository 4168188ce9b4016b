"""`covey fault`, which has a command for each kind of fault in `covey.faults.kinds`, `list` and `heal`."""

import json
from collections.abc import Callable
from functools import cached_property
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_nodes, complete_pods
from covey.cli.common.help_format import HelpCommand
from covey.cli.common.output import align_columns, print_result, print_warning
from covey.cli.common.plain_values import PlainGroup
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.faults.command import FaultKind

_COMPLETIONS = {"pod": complete_pods, "node": complete_nodes}


class _FaultGroup(PlainGroup):
    """Imports the kinds of fault when its commands are first read, so that other commands start no slower."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._common_commands = vars(self).pop("commands")

    @cached_property
    def commands(self) -> dict[str, Any]:  # type: ignore[override]
        from covey.faults.kinds import KINDS

        kinds = typer.Typer(rich_markup_mode=None)
        for name, kind in KINDS.items():
            summary = kind.help.partition("\n")[0]
            kinds.command(name, cls=HelpCommand, help=kind.help, short_help=summary)(_callback(kind))
        return {**typer.main.get_group(kinds).commands, **self._common_commands}


def _callback(kind: "FaultKind[Any]") -> Callable[..., None]:
    """A function that runs the kind's command, with a signature from which Typer reads its parameters."""
    parameters = {parameter.name: _for_typer(parameter) for parameter in kind.parameters}

    def callback(dir: options.Dir, **given: Any) -> None:
        from covey.embedded.connection import with_client
        from covey.ops.faults import ClientInjector

        values = {name: given[parameter.name] for name, parameter in parameters.items()}
        fault = with_client(ClusterDirectory.at(dir), lambda c: kind.command(ClientInjector(c), **values))
        print_result("\n".join([f"{fault.id}  {fault}", *fault.details()]))
        if fault.warning:
            print_warning(fault.warning)

    directory = Parameter("dir", Parameter.KEYWORD_ONLY, default=None, annotation=options.Dir)
    vars(callback)["__signature__"] = Signature([*parameters.values(), directory])
    return callback


def _for_typer(parameter: Parameter) -> Parameter:
    from covey.faults.command import Argument

    type_, declared = get_args(parameter.annotation)
    if str in get_args(type_):
        type_ = str | None if parameter.default is None else str
    if isinstance(declared, Argument):
        argument = typer.Argument(autocompletion=_COMPLETIONS[declared.completes])
        return parameter.replace(name=declared.name or parameter.name, annotation=Annotated[type_, argument])
    option = typer.Option(*declared.flags, help=declared.help, metavar=declared.metavar)
    return parameter.replace(annotation=Annotated[type_, option])


app = typer.Typer(cls=_FaultGroup, no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def fault() -> None:
    """Break the cluster on purpose.

    A and B are a pod's name, a workload's KIND/NAME, a list such as etcd-0,etcd-1, or a selector over the
    labels of pods and their nodes. Each command prints the fault's ID first.

    \b
    Examples:
      covey fault partition etcd-0 app=etcd --for 10s
      covey fault partition topology.kubernetes.io/zone=zone-a topology.kubernetes.io/zone!=zone-a
      covey fault heal
    """


@app.command("list")
def list_faults(output: options.Output = options.Format.TEXT, dir: options.Dir = None) -> None:
    """List the faults, with their IDs."""
    from covey.embedded.connection import with_client
    from covey.faults.view import fault_view, remarks
    from covey.ops import faults

    views = [fault_view(fault) for fault in with_client(ClusterDirectory.at(dir), faults.list_faults)]
    if output is options.Format.JSON:
        print(json.dumps(views, indent=2))
        return
    rows = [(view["id"], view["description"], "; ".join(remarks(view))) for view in views]
    print_result("\n".join(align_columns(rows, gap=2)) or "There is no fault.")


@app.command()
def heal(
    fault_id: Annotated[str | None, typer.Argument(metavar="[ID]", show_default=False)] = None,
    dir: options.Dir = None,
) -> None:
    """End one fault, or all of them."""
    from covey.embedded.connection import with_client
    from covey.ops import faults

    healed = with_client(ClusterDirectory.at(dir), lambda client: faults.heal(client, fault_id))
    print_result("\n".join(f"healed {fault}" for fault in healed) or "There was no fault.")
