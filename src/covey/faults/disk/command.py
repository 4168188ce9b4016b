"""`covey fault disk` and `cluster.faults.disk`."""

from typing import Annotated

from covey.api.errors import CoveyError
from covey.api.pods import claim_names
from covey.faults.command import Duration, Injector, Namespace, Option, Pods, fault_kind
from covey.faults.disk.planner import DiskFault, error_name
from covey.faults.fault import Fault
from covey.faults.quantities import seconds

_Full = Annotated[bool, Option(("--full",), "Leave no free space.")]
_Delay = Annotated[float | str | None, Option(("--delay",), "Delay each read, write and sync.", "TIME")]
_Error = Annotated[str | None, Option(("--error",), "Fail with this error, such as EIO or EROFS.", "NAME")]


@fault_kind(DiskFault, enforcer="covey.faults.disk.enforcer:DiskEnforcer")
async def disk(
    injector: Injector,
    pods: Pods,
    *,
    full: _Full = False,
    delay: _Delay = None,
    error: _Error = None,
    duration: Duration = None,
    namespace: Namespace = None,
) -> Fault:
    """Fill, slow or break A's claims, until healed. Needs --disk-faults."""
    wait, name = 0 if delay is None else seconds(delay, "delay"), "" if error is None else error_name(error)
    if not (full or wait or name):
        raise CoveyError("a disk fault needs --full, --delay or --error")
    target, found = await injector.find_pods(pods, namespace)
    if not any(map(claim_names, found)):
        raise CoveyError(f"{target} has no PersistentVolumeClaim, and disk faults act on nothing else")
    return await injector.create(DiskFault.spec(target, full=bool(full), delay=wait, error=name), duration)
