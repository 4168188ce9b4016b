"""Looks up the kinds and objects that a user names, and suggests similar names when there is none."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

from covey.api.cluster_state import OWNED
from covey.api.errors import CoveyError, NotFound
from covey.api.name_syntax import dns_subdomain_problem
from covey.api.objects import Key, Obj, is_terminating, name_of, namespace_of
from covey.api.pods import default_container, is_finished, is_ready, phase_of
from covey.api.resources import BUILT_IN, LWS_KINDS, PODS, Resource
from covey.client.interface import Client
from covey.ops.cluster_reader import read_cluster
from covey.ops.names import reference_to
from covey.ops.readiness import WORKLOADS

#: The resources that are known without a discovery request.
STATIC_RESOURCES = (*BUILT_IN, *LWS_KINDS)


def suggest_names(word: str, known: Iterable[str]) -> str:
    """Return a suffix for an error, such as `; did you mean web-0, web-1?`, or "" if nothing is known."""
    known = sorted(set(known))
    if close := get_close_matches(word, known, n=5, cutoff=0.5):
        similarity = {name: SequenceMatcher(None, word, name).ratio() for name in close}
        nearest = sorted(name for name in close if similarity[name] >= max(similarity.values()) - 0.1)
        return f"; did you mean {', '.join(nearest)}?"
    return f"; there is {', '.join(known[:8])}{', ...' if len(known) > 8 else ''}" if known else ""


def _names(resource: Resource) -> tuple[str, ...]:
    qualified = f"{resource.singular}.{resource.group}"
    return (resource.plural, resource.singular, resource.id, qualified, *resource.short_names)


async def find_resource(client: Client, kind: str) -> Resource:
    if static := next((resource for resource in STATIC_RESOURCES if kind.lower() in _names(resource)), None):
        return static
    served = await client.resources()
    if custom := next((resource for resource in served if kind.lower() in _names(resource)), None):
        return custom
    raise CoveyError(f"there is no kind {kind!r}{suggest_names(kind.lower(), (r.singular for r in served))}")


async def resolve_reference(
    client: Client, reference: str, namespace: str, default: Resource = PODS
) -> tuple[Resource, Key]:
    """Return where the object that `KIND/NAME` names would be. A bare name is of the `default` kind."""
    kind, slash, name = reference.rpartition("/")
    resource = await find_resource(client, kind) if slash else default
    return resource, Key(namespace if resource.namespaced else "", name)


async def find_object(
    client: Client, reference: str, namespace: str, default: Resource = PODS
) -> tuple[Resource, Obj]:
    """Get the object that `reference` names."""
    resource, key = await resolve_reference(client, reference, namespace, default)
    name = key.name
    try:
        return resource, await client.get(resource, key)
    except NotFound as error:
        others = (await client.list(resource)).items
        if elsewhere := sorted(namespace_of(obj) for obj in others if name_of(obj) == name):
            hint = f"; there is one in namespace {', '.join(elsewhere)}"
        else:
            hint = suggest_names(name, (name_of(obj) for obj in others if namespace_of(obj) == key.namespace))
        raise NotFound(
            f"there is no {resource.singular} {name!r}{_namespace_suffix(key)}{hint}", error.details
        ) from None


async def find_object_of_kind(client: Client, resource: Resource, reference: str, namespace: str) -> Obj:
    """Get the object that `reference` names, which must be of this resource."""
    found, obj = await find_object(client, reference, namespace, resource)
    if found != resource:
        raise CoveyError(f"{reference!r} is not a {resource.singular}")
    return obj


async def require_namespace(client: Client, namespace: str | None) -> None:
    """For commands that cover a whole namespace, where a misspelt one would pass for a healthy one."""
    if namespace:
        await find_object(client, f"namespace/{namespace}", "")


def is_workload_reference(text: str) -> bool:
    kind, _, name = text.lower().partition("/")
    return not dns_subdomain_problem(name) and any(kind in _names(resource) for resource in WORKLOADS)


async def find_pods(client: Client, resource: Resource, obj: Obj) -> list[Obj]:
    """Return the pod itself, or a workload's pods, of which there must be one."""
    if resource == PODS:
        return [obj]
    if resource not in WORKLOADS:
        raise CoveyError(f"{reference_to(obj)!r} is not a pod, and has no pods of its own")
    if pods := (await read_cluster(client, OWNED, namespace_of(obj))).pods_of(obj):
        return pods
    raise CoveyError(f"{reference_to(obj)} has no pods: ask `covey why {reference_to(obj)}`")


def preferred_pod(pods: Iterable[Obj]) -> Obj:
    """The first pod that is ready, or else the first that runs."""
    return min(
        pods, key=lambda p: (is_finished(p), is_terminating(p), not is_ready(p), phase_of(p) != "Running")
    )


async def find_container(client: Client, reference: str, container: str, namespace: str) -> tuple[Obj, str]:
    """Get a pod and the name of its container, which by default is the one that kubectl would choose."""
    pod = preferred_pod(await find_pods(client, *await find_object(client, reference, namespace)))
    return pod, container or default_container(pod)


def _namespace_suffix(key: Key) -> str:
    return "" if key.namespace in ("", "default") else f" in namespace {key.namespace}"
