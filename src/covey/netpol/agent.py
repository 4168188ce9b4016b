"""Keeps the cluster's NetworkPolicies in force, in the router's namespace."""

import asyncio
from collections.abc import Mapping

from covey.api.errors import Unavailable
from covey.api.objects import Key, Obj, key_of, labels_of, name_of, uid_of
from covey.api.pods import ip_of, is_finished
from covey.api.resources import NAMESPACES, NETWORK_POLICIES, PODS
from covey.linux.net.nftables import NftError, NftMaps, run_nft
from covey.linux.net.router import PodNetwork, Router
from covey.netpol.hosts import DNS, Host
from covey.netpol.nft_script import TABLES, build_table, remove_table, switch_to
from covey.netpol.policy import Policy, read_policy
from covey.netpol.set_index import SetIndex
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller

_PODS_BETWEEN_YIELDS = 200


class NetworkPolicyAgent:
    """A change to a policy replaces the table. A change to a pod or a namespace only changes set elements."""

    def __init__(self, context: Context, router: Router) -> None:
        self._router = router
        self._controller: Controller[None] = Controller(context, "network-policy", self._sync, workers=1)
        self.run, self.settled = self._controller.run, self._controller.settled
        self._policies: dict[Key, Policy] = {}
        self._namespaces: dict[str, Mapping[str, str]] = {}
        self._hosts: dict[str, Host] = {"dns": DNS}  # by UID
        #: By address, the pods that have left the API or finished, and may still have processes.
        self._departed: dict[str, list[str]] = {}
        self._changed_hosts: set[str] = set()
        self._must_rebuild = False
        self._table = TABLES[0]
        self._sets: dict[str, NftMaps] = {}
        #: What is in the kernel. None while there is no table.
        self._index: SetIndex | None = None
        router.on_detach(self._on_detach)
        context.informers.of(NAMESPACES).on_change(self._on_namespace)
        context.informers.of(PODS).on_change(self._on_pod)
        context.informers.of(NETWORK_POLICIES).on_change(self._on_policy)

    def _on_policy(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            del self._policies[key_of(old or {})]
        elif self._policies.get(key_of(new)) != (policy := read_policy(new)):
            self._policies[key_of(new)] = policy
        else:
            return
        self._must_rebuild = True
        self._controller.enqueue(None)

    def _on_namespace(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            del self._namespaces[name_of(old or {})]
        elif self._namespaces.get(name := name_of(new)) != labels_of(new):
            self._namespaces[name] = labels_of(new)
            if self._policies:
                self._changed_hosts.update(uid for uid, host in self._hosts.items() if host.namespace == name)
                self._controller.enqueue(None)

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if old and new and _relevant_fields(old) == _relevant_fields(new):
            return
        uid = uid_of(new or old or {})
        if new and ip_of(new) and not is_finished(new):
            self._set_host(uid, Host.of(new))
        elif host := self._hosts.get(uid):
            if self._router.is_attached(host.ip):
                self._departed.setdefault(host.ip, []).append(uid)
            else:
                self._set_host(uid, None)

    def _on_detach(self, network: PodNetwork) -> None:
        for uid in self._departed.pop(network.ip, ()):
            self._set_host(uid, None)

    def _set_host(self, uid: str, host: Host | None) -> None:
        if host:
            self._hosts[uid] = host
        else:
            self._hosts.pop(uid, None)
        if self._policies:
            self._changed_hosts.add(uid)
            self._controller.enqueue(None)

    async def _sync(self, _key: None) -> Plan:
        rebuild, self._must_rebuild = self._must_rebuild, False
        changed, self._changed_hosts = self._changed_hosts, set()
        try:
            if rebuild:
                await self._replace_table()
            elif self._index:
                await self._write_elements(self._table, self._index, list(changed))
        except (NftError, OSError) as error:
            self._must_rebuild = True
            raise Unavailable(f"cannot write the rules of NetworkPolicies: {error}") from error
        return Plan()

    async def _replace_table(self) -> None:
        thread, policies = self._router.thread, list(self._policies.values())
        if not policies:
            await run_nft(thread, "".join(map(remove_table, TABLES)))
            self._index = None
            return
        table, index = TABLES[self._table == TABLES[0]], SetIndex(policies)
        for script in build_table(table, policies, index):
            await run_nft(thread, script)
        await self._write_elements(table, index, list(self._hosts))
        await run_nft(thread, switch_to(table))
        self._table, self._index = table, index

    async def _write_elements(self, table: str, index: SetIndex, uids: list[str]) -> None:
        for count, uid in enumerate(uids, 1):
            index.update(uid, self._hosts.get(uid), self._namespaces)
            if count % _PODS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        if changes := index.take_changes():
            await self._router.thread.call(self._apply, table, changes)

    def _apply(self, table: str, changes: Mapping[tuple[str, bytes], bool]) -> None:
        """Runs on the router's thread. The sockets stay open, because closing one waits for the kernel."""
        if table not in self._sets:
            self._sets[table] = NftMaps(table)
        self._sets[table].apply(
            (),
            [(*element, None, b"") if added else (*element, b"", None) for element, added in changes.items()],
        )


def _relevant_fields(pod: Obj) -> tuple[object, ...]:
    return labels_of(pod), ip_of(pod), is_finished(pod)
