"""Which rules judge which kind."""

from collections.abc import Callable
from contextlib import suppress

from covey.api import resources
from covey.api.errors import invalid
from covey.api.kinds.customresourcedefinition.validation import check_definition
from covey.api.kinds.job import validation as jobs
from covey.api.kinds.leaderworkerset.validation import check_leader_worker_set
from covey.api.kinds.pod.scheduling_validation import check_capacity, check_node
from covey.api.kinds.pod.validation import check_pod
from covey.api.kinds.pod.volume_validation import check_claim
from covey.api.kinds.role import validation as access
from covey.api.kinds.secret import validation as configuration
from covey.api.kinds.service import validation as services
from covey.api.kinds.statefulset import validation as workloads
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.syntax import dns_subdomain_problem
from covey.api.validation.formats import ip_problem, path_segment_problem, service_name_problem
from covey.api.validation.metadata import check_finalizer_domains, check_metadata, label_name_problem
from covey.api.validation.report import Full, Report, Syntax, each
from covey.api.validation.unsupported_fields import warn_of_annotations
from covey.api.verbs import Warn


def _check_lease(lease: Obj, _: Obj | None, report: Report) -> None:
    report.at_least(lease["spec"], "leaseDurationSeconds", "spec", 1)
    report.at_least(lease["spec"], "leaseTransitions", "spec")


_RULES: dict[str, Callable[[Obj, Obj | None, Report], None]] = {
    resources.PODS.id: check_pod,
    resources.NODES.id: check_node,
    resources.PVCS.id: check_claim,
    resources.CONFIG_MAPS.id: configuration.check_config_map,
    resources.SECRETS.id: configuration.check_secret,
    resources.SERVICES.id: services.check_service,
    resources.ENDPOINTS.id: services.check_endpoints,
    resources.ENDPOINT_SLICES.id: services.check_endpoint_slice,
    resources.STATEFUL_SETS.id: workloads.check_stateful_set,
    resources.DEPLOYMENTS.id: workloads.check_deployment,
    resources.REPLICA_SETS.id: workloads.check_replica_set,
    resources.REVISIONS.id: workloads.check_revision,
    resources.JOBS.id: jobs.check_job,
    resources.PDBS.id: workloads.check_budget,
    "daemonsets.apps": workloads.check_daemon_set,
    "cronjobs.batch": jobs.check_cron_job,
    resources.LEADER_WORKER_SETS.id: check_leader_worker_set,
    resources.ROLES.id: access.check_role,
    resources.CLUSTER_ROLES.id: access.check_role,
    resources.ROLE_BINDINGS.id: access.check_binding,
    resources.CLUSTER_ROLE_BINDINGS.id: access.check_binding,
    resources.CRDS.id: check_definition,
    resources.LEASES.id: _check_lease,
}

#: Any other kind's name is a DNS subdomain.
_NAMES: dict[str, Syntax] = {
    resources.NAMESPACES.id: label_name_problem,
    resources.STATEFUL_SETS.id: label_name_problem,
    resources.SERVICES.id: service_name_problem,
    resources.LEADER_WORKER_SETS.id: service_name_problem,
    resources.EVENTS.id: path_segment_problem,
    resources.PDBS.id: path_segment_problem,
    resources.ROLES.id: path_segment_problem,
    resources.CLUSTER_ROLES.id: path_segment_problem,
    resources.ROLE_BINDINGS.id: path_segment_problem,
    resources.CLUSTER_ROLE_BINDINGS.id: path_segment_problem,
}


def check(resource: Resource, obj: Obj, old: Obj | None, subresource: str, warn: Warn) -> None:
    """Raises Invalid unless `obj`, which `conform` has shaped, may replace `old` (None on create)."""
    report = Report()
    with suppress(Full):
        name_syntax = _NAMES.get(resource.id, dns_subdomain_problem)
        check_metadata(obj["metadata"], old and old["metadata"], name_syntax, report)
        if not resource.group:
            check_finalizer_domains(obj["metadata"], report)
        if subresource == "status":
            _check_status(resource, obj.get("status", {}), report)
        elif obj["metadata"].get("name") and resource.id in _RULES:
            _RULES[resource.id](obj, old, report)
        warn_of_annotations(obj["metadata"], "metadata", resource.kind, report)
    if report.errors:
        raise invalid(resource.group, resource.kind, obj["metadata"].get("name", ""), report.errors)
    if subresource:
        return
    if not resource.acted_on:
        warn(f"covey stores {resource.kind} objects but does not act on them")
        return
    for warning in report.warnings:
        warn(warning)


def _check_status(resource: Resource, status: Obj, report: Report) -> None:
    """Only what others build on: a node's capacity, and a pod's addresses."""
    if resource == resources.NODES:
        check_capacity(status, report)
    if resource != resources.PODS:
        return
    for field in ("podIP", "hostIP"):
        report.optional(status, field, "status", ip_problem)
        for entry, path in each(status, f"{field}s", "status"):
            report.text(f"{path}.ip", entry["ip"], ip_problem)
