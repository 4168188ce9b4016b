"""Watches Services, EndpointSlices, pods and nodes, and syncs nftables, like kube-proxy's `Proxier`."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from time import monotonic

from covey.api.endpointslices import by_address, by_service, endpoints_of, service_of
from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key, Obj, dig, key_of, labels_of, name_of, uid_of
from covey.api.pods import node_of
from covey.api.resources import ENDPOINT_SLICES, NODES, PODS, SERVICES
from covey.api.selectors import Scope, Selector
from covey.api.services import WITH_CLUSTER_IP
from covey.api.well_known import API_IP, DNS_IP, PROXY_NAME
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftError, run_nft
from covey.proxy.endpoint_choice import TopologyLabels, TrafficPolicy, topology_labels_of
from covey.proxy.service_ports import (
    COVEY_PROXY_NAME,
    NOT_HEADLESS,
    cluster_ip_of,
    endpoint_labels_getter,
    exclusive_ip_of,
    is_proxied_by_covey,
    service_ports,
    traffic_policy_of,
    unpacked,
)
from covey.proxy.sync_waiters import SyncWaiters
from covey.proxy.table_elements import TableElements
from covey.proxy.table_layout import TABLE
from covey.proxy.table_writer import TableWriter
from covey.reconcile.actions import RecordEvent
from covey.reconcile.context import Context
from covey.reconcile.informers import Informer, by_node
from covey.reconcile.workqueue import backoff

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5  # on a real node, a firewall reload can flush every table


async def remove_rules(thread: NetworkThread) -> None:
    """Deletes the proxy's table, whichever run made it, like `kube-proxy --cleanup`."""
    await run_nft(thread, f"add table ip {TABLE}\ndelete table ip {TABLE}\n")


def _by_exclusive_ip(pod: Obj) -> Iterable[Hashable]:
    return (exclusive_ip_of(pod),)


class Proxier:
    """With no `node`, it serves every Service to every pod. With one, it serves the Services labelled for
    covey to that node's pods and to the host, and its rules stay when it stops."""

    def __init__(
        self,
        context: Context,
        thread: NetworkThread,
        *,
        node: str | None,
        keep_stale_tcp: bool = False,
        ends_in_silence: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._context = context
        self._keep_stale_tcp = keep_stale_tcp
        self._ends_in_silence = ends_in_silence
        self._thread = thread
        self._node = node
        self._elements = TableElements(embedded=node is None)
        self._dirty_services: set[Key] = set()
        self._dirty_ips: set[str] = set()
        self._with_affinity: set[Key] = set()
        self._pod_uid_by_ip: dict[str, str] = {}
        self._conntrack_ips: set[str] = set()  # pod IPs that a conntrack entry may hold
        self._released_ips: set[str] = set()
        self._has_work = asyncio.Event()
        self._has_work.set()
        self._waiters = SyncWaiters()
        self._checked_at = monotonic()
        self._busy = True
        self._services: Informer | None = None
        self._slices = context.informers.of(ENDPOINT_SLICES, NOT_HEADLESS)
        self._pods = context.informers.of(PODS)
        self._nodes = context.informers.of(NODES)
        self._slices.on_change(self._on_slice)
        self._pods.on_change(self._on_pod)
        self._nodes.on_change(self._on_node)
        if node is None:
            self._watch_services(WITH_CLUSTER_IP)

    async def settled(self) -> None:
        """Wait until the kernel has every change seen so far. With no `node`, it raises if updates fail."""
        if self._busy or self._has_work.is_set():
            self._has_work.set()
            await self._waiters.wait()

    async def run(self) -> None:
        services = self._services or self._watch_services(await self._labelled_services_scope())
        await services.synced.wait()
        with closing(await self._thread.call(TableWriter, self._thread, self._keep_stale_tcp)) as writer:
            while True:
                await self._wait_for_change(writer, services)
                self._busy = True
                await self._sync_proxy_rules(writer, services)
                self._busy = False
                self._waiters.attempt_succeeded()

    async def _wait_for_change(self, writer: TableWriter, services: Informer) -> None:
        """On a node, it also checks the table when that is due, however often things change."""
        while self._node:
            if monotonic() >= self._checked_at + _CHECK_SECONDS:
                if not await writer.is_intact():
                    log.warning("the nftables table %s has lost rules or elements; writing it again", TABLE)
                    self._force_full_sync(writer, services)
                self._checked_at = monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._checked_at + _CHECK_SECONDS - monotonic()):
                    await self._has_work.wait()
                    return
        await self._has_work.wait()

    async def _sync_proxy_rules(self, writer: TableWriter, services: Informer) -> None:
        """Retries until it succeeds. Each step is a transaction, so the old rules serve meanwhile."""
        failures = 0
        while True:
            self._has_work.clear()
            self._waiters.attempt_started()
            changed = self._update_elements(services)
            try:
                await writer.apply(self._elements, frozenset(self._released_ips))
            except (NftError, OSError) as error:
                message = f"Cannot update the proxy's rules, so the old ones stay; retrying: {error}"
                log.error("%s", message)
                for service in changed[:20] if not failures else ():
                    self._warn(service, "ProxyFailed", message)
                failures += 1
                if self._node is None:
                    self._waiters.attempt_failed(failures, message)
                self._force_full_sync(writer, services)
                await asyncio.sleep(backoff(failures, first=0.05, most=5))
            else:
                self._released_ips.clear()
                return

    def _force_full_sync(self, writer: TableWriter, services: Informer) -> None:
        writer.reset()
        self._elements = TableElements(embedded=self._node is None)
        self._dirty_services.update(map(key_of, services.all()))
        self._dirty_ips.update(self._pod_uid_by_ip)
        self._has_work.set()

    async def _labelled_services_scope(self) -> Scope:
        """Selects covey's Services, without headless ones if the server can (Kubernetes 1.31 or later)."""
        scope = replace(WITH_CLUSTER_IP, labels=Selector.from_map({PROXY_NAME: COVEY_PROXY_NAME}))
        failures = 0
        while True:
            try:
                await self._context.client.list(SERVICES, scope)
            except BadRequest as error:
                log.info("the server cannot skip headless Services (%s); skipping them here", error)
                return Scope(labels=scope.labels)
            except ApiError as error:
                log.warning("listing Services: %s", error)
                failures += 1
                await asyncio.sleep(backoff(failures, first=0.05, most=3))
            else:
                return scope

    def _watch_services(self, scope: Scope) -> Informer:
        self._services = self._context.informers.of(SERVICES, scope)
        self._services.on_change(self._on_service)
        return self._services

    def _mark_dirty(self, services: Iterable[Key] = (), ips: Iterable[str] = ()) -> None:
        self._dirty_services.update(services)
        self._dirty_ips.update(filter(None, ips))
        if self._dirty_services or self._dirty_ips:
            self._has_work.set()

    def _on_service(self, old: Obj | None, new: Obj | None) -> None:
        self._mark_dirty(key_of(service) for service in (old, new) if service and cluster_ip_of(service))

    def _on_slice(self, old: Obj | None, new: Obj | None) -> None:
        keys = (service_of(slice_) for slice_ in (old, new) if slice_)
        self._mark_dirty(key for key in keys if self._has_cluster_ip(key))

    def _has_cluster_ip(self, key: Key) -> bool:
        service = self._services.get(key) if self._services else None
        return service is not None and service["spec"].get("clusterIP") != "None"

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        before, after = (
            (exclusive_ip_of(pod), node_of(pod), labels_of(pod)) if pod else None for pod in (old, new)
        )
        if before == after:
            return
        pods = [pod for pod in (old, new) if pod]
        self._mark_dirty(ips=map(exclusive_ip_of, pods))
        for pod in pods if self._with_affinity else ():
            listing = self._slices.find(by_address, dig(pod, "status", "podIP"))
            self._mark_dirty(self._with_affinity.intersection(map(service_of, listing)))

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if old is None or new is None or labels_of(old) != labels_of(new):
            pods = self._pods.find(by_node, name_of(new or old or {}))
            self._mark_dirty(self._with_affinity, map(exclusive_ip_of, pods))
            self._has_work.set()

    def _update_elements(self, services: Informer) -> list[Obj]:
        """Passes the pending changes to the table's elements, and returns the Services that changed."""
        ips, keys, self._dirty_ips, self._dirty_services = self._dirty_ips, self._dirty_services, set(), set()
        if self._node:
            self._elements.set_default_client(self._topology_labels(None, self._node))
        for ip in ips:
            self._update_client(ip)
        for key in keys:
            self._update_service(key, services.get(key))
        return list(filter(None, map(services.get, keys)))

    def _update_client(self, ip: str) -> None:
        pod = self._pod_at(ip)
        before = self._pod_uid_by_ip.pop(ip, None)
        if pod:
            self._pod_uid_by_ip[ip] = uid_of(pod)
        if before and before != self._pod_uid_by_ip.get(ip) and ip in self._conntrack_ips:
            self._conntrack_ips.remove(ip)
            if not self._ends_in_silence(ip):  # or its clients would get a reset from another endpoint
                self._released_ips.add(ip)
        local = pod is not None and self._node in (None, node_of(pod))
        if local or (pod and self._slices.find(by_address, ip)):
            self._conntrack_ips.add(ip)
        self._elements.set_client(ip, self._topology_labels(pod, node_of(pod)) if pod and local else None)

    def _update_service(self, key: Key, service: Obj | None) -> None:
        self._with_affinity.discard(key)
        unproxied = ("",) if self._node else ("", API_IP, DNS_IP)
        if service is None or cluster_ip_of(service) in unproxied or not is_proxied_by_covey(service):
            self._elements.set_service(key, TrafficPolicy(), ())
            return
        policy, problem = traffic_policy_of(service)
        if problem:
            self._warn(service, "InvalidAffinity", problem)
        if self._node and (service["spec"].get("type") != "ClusterIP" or service["spec"].get("externalIPs")):
            self._warn(
                service, "ClusterIPOnly", "covey proxy serves the cluster IP, but no node port or external IP"
            )
        if policy.affinity:
            self._with_affinity.add(key)
        slices = self._slices.find(by_service, key)
        if self._node:
            slices = list(map(unpacked, slices))
            listed = (address for s in slices for e in endpoints_of(s) for address in e["addresses"])
            self._conntrack_ips.update(address for address in listed if address in self._pod_uid_by_ip)
        labels = endpoint_labels_getter(key.namespace, self._pods.get, self._pod_at, self._nodes.get)
        self._elements.set_service(key, policy, service_ports(service, policy, slices, labels))

    def _pod_at(self, ip: str) -> Obj | None:
        """Returns the newest pod with this IP, since a terminating pod may still show a reused address."""
        pods = self._pods.find(_by_exclusive_ip, ip)
        return max(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], uid_of(pod)), default=None)

    def _topology_labels(self, pod: Obj | None, node: str) -> TopologyLabels:
        return topology_labels_of(pod, node, self._nodes.get(Key("", node)))

    def _warn(self, service: Obj, reason: str, message: str) -> None:
        self._context.events.record("proxy", RecordEvent(service, reason, message, warning=True, once=True))
