"""`covey fault kill` and `cluster.faults.kill`."""

from typing import Annotated

from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.api.pods import all_containers
from covey.faults.command import Duration, Injector, Namespace, Option, Pods, fault_kind
from covey.faults.fault import Fault
from covey.faults.kill.planner import KillFault, exits_reported


@fault_kind(KillFault, enforcer="covey.faults.kill.enforcer:KillEnforcer")
async def kill(
    injector: Injector,
    pods: Pods,
    *,
    container: Annotated[str, Option(("--container", "-c"), "Only this container.", "NAME")] = "",
    hold: Annotated[bool, Option(("--hold",), "Keep them dead until healed.")] = False,
    duration: Duration = None,
    namespace: Namespace = None,
) -> Fault:
    """Kill A's processes at once. They restart as their pod's policy says."""
    if duration is not None and not hold:
        raise CoveyError("a kill lasts only with --hold, so without it there is nothing for --for to end")
    target, found = await injector.find_pods(pods, namespace)
    if container:
        names = sorted({name for pod in found for name in _container_names(pod)})
        if not (found := [pod for pod in found if container in _container_names(pod)]):
            raise CoveyError(f"{target} has no container {container!r}; there is {', '.join(names)}")
    options = {name: value for name, value in (("container", container), ("hold", bool(hold))) if value}
    fault = await injector.create({**KillFault.spec(found), **options}, duration)
    if not hold:
        await injector.delete(fault.obj)
    await injector.wait_for_pods(lambda state: exits_reported(found, container, state))
    return fault


def _container_names(pod: Obj) -> list[str]:
    return [each["name"] for each in (*all_containers(pod), *pod["spec"].get("ephemeralContainers", ()))]
