"""Computes the contents of a pod's /etc/hosts, its /etc/resolv.conf and its projected volumes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from covey.api.objects import Obj, name_of, namespace_of
from covey.api.resources import CONFIG_MAPS, SECRETS
from covey.api.well_known import CLUSTER_DOMAIN, DNS_IP
from covey.kubelet.pod.inputs import ConfigError, PodInputs

PROJECTED_KINDS = ("configMap", "secret", "downwardAPI", "projected")
_MAX_SEARCH_DOMAINS = 32
_STANDARD_HOSTS = (
    "# Kubernetes-managed hosts file.",
    "127.0.0.1\tlocalhost",
    "::1\tlocalhost ip6-localhost ip6-loopback",
    "fe00::0\tip6-localnet",
    "fe00::0\tip6-mcastprefix",
    "fe00::1\tip6-allnodes",
    "fe00::2\tip6-allrouters",
)


class FileProjection(NamedTuple):
    content: bytes
    mode: int
    #: -1 for root.
    owner: int = -1


def _hostnames(pod: Obj) -> list[str]:
    """Returns the pod's fully qualified name, if it has a subdomain, followed by its short hostname."""
    short = (pod["spec"].get("hostname") or name_of(pod))[:63].rstrip("-.")
    subdomain = pod["spec"].get("subdomain")
    return [f"{short}.{subdomain}.{namespace_of(pod)}.svc.{CLUSTER_DOMAIN}", short] if subdomain else [short]


def hostname_of(pod: Obj) -> str:
    name = _hostnames(pod)[0 if pod["spec"].get("setHostnameAsFQDN") else -1]
    if len(name) > 64:
        raise ConfigError(f"setHostnameAsFQDN: {name} is too long for a hostname (64 characters at most)")
    return name


def hosts_file(pod: Obj, ip: str) -> str:
    lines = [*_STANDARD_HOSTS, "\t".join([ip, *_hostnames(pod)])]
    if aliases := pod["spec"].get("hostAliases"):
        lines += ["", "# Entries added by HostAliases."]
        lines += ["\t".join([alias["ip"], *alias.get("hostnames", ())]) for alias in aliases]
    return "\n".join(lines) + "\n"


def search_domains(host_resolv_conf: str) -> tuple[str, ...]:
    """Returns the domains of the last `search` line, like upstream's parseResolvConf."""
    lines = [words for words in map(str.split, host_resolv_conf.splitlines()) if words[:1] == ["search"]]
    return tuple(domain.removesuffix(".") for domain in lines[-1][1:] if domain != ".") if lines else ()


def resolv_conf(pod: Obj, host_searches: tuple[str, ...] = ()) -> str:
    """Applies `dnsPolicy`, then `dnsConfig`. Under `Default`, cluster DNS stands in for the node's."""
    policy, extra = pod["spec"].get("dnsPolicy", "ClusterFirst"), pod["spec"].get("dnsConfig", {})
    in_cluster = policy.startswith("ClusterFirst")
    domains = [f"{namespace_of(pod)}.svc.{CLUSTER_DOMAIN}", f"svc.{CLUSTER_DOMAIN}", CLUSTER_DOMAIN]
    inherited = [*(domains if in_cluster else ()), *(() if policy == "None" else host_searches)]
    searches = list(dict.fromkeys([*inherited, *extra.get("searches", ())]))[:_MAX_SEARCH_DOMAINS]
    servers = dict.fromkeys([*(() if policy == "None" else (DNS_IP,)), *extra.get("nameservers", ())])
    options = {"ndots": "5"} if in_cluster else {}
    options |= {option["name"]: option.get("value", "") for option in extra.get("options", ())}
    lines = [f"search {' '.join(searches)}"] if searches else []
    lines += [f"nameserver {server}" for server in list(servers)[:3]]
    if options:
        lines.append("options " + " ".join(f"{k}:{v}" if v else k for k, v in options.items()))
    return "\n".join(lines) + "\n"


def token_requests(volume: Obj) -> list[Obj]:
    sources = volume.get("projected", {}).get("sources", ())
    return [source["serviceAccountToken"] for source in sources if "serviceAccountToken" in source]


def projected_files(
    inputs: PodInputs, volume: Obj, token: Callable[[Obj], str], token_owner: int | None = None
) -> dict[str, FileProjection]:
    """Returns the files of a volume of one of PROJECTED_KINDS, by relative path.

    With a `token_owner`, tokens are private to it, and to the pod's fsGroup.
    """
    body = next(volume[kind] for kind in PROJECTED_KINDS if kind in volume)
    files = {}
    for source in body.get("sources", ()) if "projected" in volume else [volume]:
        for item, content in _items(inputs, source, token):
            mode = item.get("mode", body.get("defaultMode", 0o644))
            file = FileProjection(content, mode & 0o777)
            if "serviceAccountToken" in source and token_owner is not None:
                file = FileProjection(content, 0o600, token_owner)
            files[_validate_path(item["path"])] = file
    return files


def _items(inputs: PodInputs, source: Obj, token: Callable[[Obj], str]) -> Iterator[tuple[Obj, bytes]]:
    if request := source.get("serviceAccountToken"):
        yield request, token(request).encode()
    for item in source.get("downwardAPI", {}).get("items", ()):
        if "fieldRef" in item:
            yield item, inputs.field(item["fieldRef"]["fieldPath"]).encode()
        elif "resourceFieldRef" in item:
            yield item, inputs.resource(item["resourceFieldRef"]).encode()
    for field, resource in (("configMap", CONFIG_MAPS), ("secret", SECRETS)):
        if (named := source.get(field)) is None:
            continue
        name, optional = named.get("secretName") or named.get("name", ""), named.get("optional")
        entries = inputs.data(resource, name, optional=optional)
        for item in named.get("items") or [{"key": key, "path": key} for key in entries]:
            if item["key"] in entries:
                yield item, entries[item["key"]]
            elif not optional:
                raise ConfigError(f'{resource.singular} "{name}" has no key "{item["key"]}"')


def _validate_path(path: str) -> str:
    """Normalizes a path, and rejects one that leaves the volume even though API validation does too."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or path.startswith("/") or ".." in parts or parts[0].startswith("..") or "\0" in path:
        raise ConfigError(f"{path!r} is not a path inside the volume")
    return "/".join(parts)
