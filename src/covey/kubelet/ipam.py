"""Allocates pod IPs in rotation, like CNI's host-local plugin, so that a released IP is reused last."""

from ipaddress import IPv4Address, IPv4Network

from covey.api.errors import CoveyError
from covey.api.objects import Obj, uid_of
from covey.api.pods import ip_of, is_finished
from covey.api.well_known import POD_CIDR

_BASE = int(IPv4Network(POD_CIDR).network_address)
_SIZE = 255 * 256  # the last /24 is reserved for the command of `covey run`


class PodIPAllocator:
    def __init__(self) -> None:
        self._by_uid: dict[str, str] = {}
        self._taken: set[str] = set()
        self._cursor = 0

    def resume(self, pod: Obj) -> None:
        """Reserves the IP that a pod had before covey restarted."""
        ip = ip_of(pod)
        if not ip or is_finished(pod) or ip in self._taken or uid_of(pod) in self._by_uid:
            return
        offset = int(IPv4Address(ip)) - _BASE if ip.count(".") == 3 else -1
        if 0 <= offset < _SIZE:
            self._cursor = max(self._cursor, offset)
            self._assign(uid_of(pod), ip)

    def allocate(self, uid: str) -> str:
        """Returns the pod's IP, allocating one if it has none."""
        return self._by_uid.get(uid) or self._assign(uid, self._next_free())

    def release(self, uid: str) -> None:
        self._taken.discard(self._by_uid.pop(uid, ""))

    def _assign(self, uid: str, ip: str) -> str:
        self._by_uid[uid] = ip
        self._taken.add(ip)
        return ip

    def _next_free(self) -> str:
        for _ in range(_SIZE):
            self._cursor = (self._cursor + 1) % _SIZE
            # Some programs take x.x.x.0 and x.x.x.255 for a network and its broadcast.
            if 1 < self._cursor % 256 < 255:
                ip = str(IPv4Address(_BASE + self._cursor))
                if ip not in self._taken:
                    return ip
        raise CoveyError(f"every address in {POD_CIDR} is in use")
