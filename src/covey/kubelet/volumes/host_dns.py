"""Reads the host's DNS search domains, which the kubelet appends to a pod's."""

from pathlib import Path

from covey.kubelet.volumes.files import search_domains


def host_search_domains() -> tuple[str, ...]:
    try:
        return search_domains(Path("/etc/resolv.conf").read_text(errors="replace"))
    except OSError:
        return ()
