"""Checks pods against the standards that their namespace's labels name, and warns about workloads."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from covey.api.errors import FieldError, forbidden, invalid
from covey.api.objects import Obj, dig, labels_of, name_of
from covey.api.resources import NAMESPACES, PODS
from covey.api.selectors import Scope
from covey.api.well_known import POD_SECURITY
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.admission.pod_security.standards import plural, violations
from covey.store.store import Store

log = logging.getLogger(__name__)

_LEVELS = ("privileged", "baseline", "restricted")
_MODES = ("enforce", "audit", "warn")
_VERSION = re.compile(r"latest|v1\.(0|[1-9][0-9]{0,8})")
_LATEST_MINOR = 34
_MAX_PODS_CHECKED = 3000
_TEMPLATES = {
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"),
        ("spec", "template"),
    ),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "PodTemplate": ("template",),
}


class _Policy(NamedTuple):
    level: str
    version: str

    @classmethod
    def of(cls, namespace: Obj, mode: str) -> "_Policy":
        """Without a label of its own, `warn` follows `enforce`."""
        labels = labels_of(namespace)
        if mode == "warn" and f"{POD_SECURITY}warn" not in labels:
            enforced = cls.of(namespace, "enforce")
            return cls(enforced.level, labels.get(f"{POD_SECURITY}warn-version", enforced.version))
        level = labels.get(POD_SECURITY + mode, "privileged")
        unknown = "restricted" if mode == "enforce" else "privileged"
        return cls(
            level if level in _LEVELS else unknown, labels.get(f"{POD_SECURITY}{mode}-version", "latest")
        )

    def broken_by(self, pod: Obj, *, in_detail: bool = True) -> str:
        minor = int(found[1]) if (found := _VERSION.fullmatch(self.version)) and found[1] else _LATEST_MINOR
        broken = violations(pod, self.level, minor)
        return ", ".join(f"{reason} ({detail})" if in_detail else reason for reason, detail in broken)

    def __str__(self) -> str:
        return f'"{self.level}:{self.version}"'


def admit(attributes: Attributes, namespace: Obj, store: Store) -> None:
    resource, obj = attributes.write.resource, attributes.obj or {}
    if resource is NAMESPACES:
        _admit_namespace(attributes, namespace, store)
    elif resource is PODS and (attributes.old is None or _images(obj) != _images(attributes.old)):
        enforced = _Policy.of(namespace, "enforce")
        if problems := enforced.broken_by(obj):
            raise forbidden(PODS.id, attributes.name, f"violates PodSecurity {enforced}: {problems}")
        _warn_and_audit(attributes, namespace, obj)
    elif resource.custom is None and resource.kind in _TEMPLATES:
        _warn_and_audit(attributes, namespace, dig(obj, *_TEMPLATES[resource.kind], default={}))


def _images(pod: Obj) -> list[str]:
    """An update is checked only if it changes these: the other fields that matter are immutable."""
    lists = ("initContainers", "containers", "ephemeralContainers")
    return [each.get("image", "") for name in lists for each in pod["spec"].get(name, ())]


def _warn_and_audit(attributes: Attributes, namespace: Obj, pod: Obj) -> None:
    warned, audited = _Policy.of(namespace, "warn"), _Policy.of(namespace, "audit")
    if problems := warned.broken_by(pod):
        attributes.write.warn(f"would violate PodSecurity {warned}: {problems}")
    if problems := audited.broken_by(pod):
        subject = f"{attributes.write.resource.id} {attributes.namespace}/{attributes.name}"
        log.warning("audit: %s would violate PodSecurity %s: %s", subject, audited, problems)


def _admit_namespace(attributes: Attributes, namespace: Obj, store: Store) -> None:
    old, errors = attributes.old, list(_label_errors(labels_of(namespace)))
    if errors and (old is None or errors != list(_label_errors(labels_of(old)))):
        raise invalid("", NAMESPACES.kind, name_of(namespace), errors)
    if old is None or (enforced := _Policy.of(namespace, "enforce")) == _Policy.of(old, "enforce"):
        return
    by_problem = defaultdict(list)
    for pod in store.latest_in(PODS.id, Scope(name_of(namespace)))[:_MAX_PODS_CHECKED]:
        if problems := enforced.broken_by(pod, in_detail=False):
            by_problem[problems].append(name_of(pod))
    if by_problem:
        attributes.write.warn(
            f'existing pods in namespace "{name_of(namespace)}" '
            f"violate the new PodSecurity enforce level {enforced}"
        )
    for problems, names in sorted(by_problem.items(), key=lambda each: min(each[1])):
        others = len(names) - 1
        more = f" (and {others} other {plural('pod', others)})" if others else ""
        attributes.write.warn(f"{min(names)}{more}: {problems}")


def _label_errors(labels: Mapping[str, str]) -> Iterator[FieldError]:
    for label in (POD_SECURITY + mode for mode in _MODES):
        if labels.get(label, _LEVELS[0]) not in _LEVELS:
            yield FieldError.invalid(
                f"metadata.labels[{label}]", labels[label], f"must be one of {', '.join(_LEVELS)}"
            )
        if not _VERSION.fullmatch(version := labels.get(f"{label}-version", "latest")):
            yield FieldError.invalid(
                f"metadata.labels[{label}-version]", version, 'must be "latest" or "v1.x"'
            )
