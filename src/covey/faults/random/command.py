"""`covey fault random` and `cluster.faults.random`."""

import secrets
from collections.abc import Sequence
from typing import Annotated

from covey.api.errors import CoveyError
from covey.api.objects import name_of, namespace_of
from covey.faults.command import Duration, Injector, Namespace, Option, Pods, fault_kind
from covey.faults.fault import Fault
from covey.faults.quantities import format_seconds, seconds
from covey.faults.random.planner import RandomFault, drawable_kinds
from covey.faults.target import Target

_LEAST_INTERVAL_SECONDS = 0.1


@fault_kind(RandomFault, enforcer="covey.faults.random.enforcer:RandomEnforcer")
async def random(
    injector: Injector,
    pods: Pods,
    *,
    seed: Annotated[int | None, Option(("--seed",), "[default: a new one]", "N")] = None,
    kinds: Annotated[
        str | Sequence[str] | None,
        Option(("--kinds",), "Such as partition,kill.  [default: all that work here, but node-down]", "LIST"),
    ] = None,
    interval: Annotated[float | str, Option(("--interval",), "From one fault to the next.", "TIME")] = "5s",
    duration: Duration = None,
    namespace: Namespace = None,
) -> Fault:
    """Make one fault after another among A, until healed.

    The schedule follows from the seed and the pods' names, and is printed with the command that replays it.
    """
    if (period := seconds(interval, "interval")) < _LEAST_INTERVAL_SECONDS:
        raise CoveyError(f"interval: {interval!r} is less than {format_seconds(_LEAST_INTERVAL_SECONDS)}")
    _, found = await injector.find_pods(pods, namespace)
    if len(namespaces := sorted({namespace_of(pod) for pod in found})) > 1:
        raise CoveyError(f"the pods are in the namespaces {', '.join(namespaces)}; choose one")
    target = Target(namespaces[0], names=tuple(sorted(map(name_of, found))))
    chosen = [] if kinds is None else _check_kinds(kinds, drawable_kinds(found))
    spec = RandomFault.spec(target, secrets.randbelow(10**6) if seed is None else seed, period, chosen)
    return await injector.create(spec, duration)


def _check_kinds(given: str | Sequence[str], possible: Sequence[str]) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"kinds must be a list of names, not {given!r}")
    chosen = sorted({name.replace("_", "-") for name in names})
    for name in chosen or [""]:
        if name not in possible:
            raise CoveyError(
                f"kinds: {name!r} cannot be drawn for these pods; there is {', '.join(possible)}"
            )
    return chosen
