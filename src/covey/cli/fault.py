"""`fault`: break the cluster on purpose."""

from typing import Annotated

import typer

from covey.cli import options
from covey.cli.completion import complete_nodes, complete_pods
from covey.cli.output import say
from covey.embedded.directory import ClusterDirectory

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

Side = Annotated[str, typer.Argument(autocompletion=complete_pods)]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="[default: default for a name, all for a selector]"
    ),
]


@app.callback()
def fault() -> None:
    """Break the cluster on purpose.

    A and B are pod names, or selectors over the labels of pods and their nodes.

    \b
    Examples:
      covey fault partition etcd-0 app=etcd
      covey fault partition topology.kubernetes.io/zone=zone-a topology.kubernetes.io/zone!=zone-a
      covey fault heal
    """


@app.command()
def partition(
    a: Side,
    b: Side,
    one_way: Annotated[bool, typer.Option("--one-way", help="B still reaches A.")] = False,
    namespace: Namespace = None,
    dir: options.Dir = None,
) -> None:
    """Drop all traffic between A and B, until healed."""
    from covey.embedded.connection import with_client
    from covey.ops import faults

    say(
        with_client(ClusterDirectory.at(dir), lambda c: faults.partition(c, a, b, namespace, one_way=one_way))
    )


@app.command()
def pause(a: Side, namespace: Namespace = None, dir: options.Dir = None) -> None:
    """Freeze A's processes, until healed."""
    from covey.embedded.connection import with_client
    from covey.ops import faults

    say(with_client(ClusterDirectory.at(dir), lambda client: faults.pause(client, a, namespace)))


@app.command()
def kill(a: Side, namespace: Namespace = None, dir: options.Dir = None) -> None:
    """Kill A's processes at once. They restart as their pod's policy says."""
    from covey.embedded.connection import with_client
    from covey.ops import faults

    say(with_client(ClusterDirectory.at(dir), lambda client: faults.kill(client, a, namespace)))


@app.command()
def node_down(
    node: Annotated[str, typer.Argument(autocompletion=complete_nodes)], dir: options.Dir = None
) -> None:
    """Kill a node's processes and keep it NotReady, until healed. Its pods are replaced."""
    from covey.embedded.connection import with_client
    from covey.ops import faults

    say(with_client(ClusterDirectory.at(dir), lambda client: faults.node_down(client, node)))


@app.command()
def heal(dir: options.Dir = None) -> None:
    """End every fault."""
    from covey.embedded.connection import with_client
    from covey.ops import faults

    healed = with_client(ClusterDirectory.at(dir), faults.heal)
    say("\n".join(f"healed {fault}" for fault in healed) or "There was no fault.")
