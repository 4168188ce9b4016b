"""Matches a container's image against the rules of `--image` and `--entrypoint`."""

import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from covey.api.well_known import HOST_IMAGE
from covey.images.errors import ImageError
from covey.kubelet.config import KubeletConfig

Rules = Sequence[tuple[str, str]]


class MappedImage(NamedTuple):
    reference: str
    #: Only for an image that runs as host.
    entrypoint: tuple[str, ...] = ()


def map_image(image: str, config: KubeletConfig) -> MappedImage:
    reference = image if image == HOST_IMAGE else first_match(image, config.image_map) or image
    if reference != HOST_IMAGE:
        return MappedImage(reference)
    return MappedImage(reference, tuple(shlex.split(first_match(image, config.entrypoints))))


def first_match(image: str, rules: Rules) -> str:
    """Returns the value of the first rule whose glob matches any spelling of the image, or nothing."""
    return next((value for glob, value in rules if any(fnmatchcase(s, glob) for s in _spellings(image))), "")


def unmatched_note(flag: str, image: str, rules: Rules) -> str:
    """Lists the rules, for the end of an error message, if there are some and none matches."""
    if not rules or first_match(image, rules):
        return ""
    return f"; no {flag} rule matches {image}: " + ", ".join(f"'{glob}={value}'" for glob, value in rules)


@lru_cache(maxsize=256)
def _spellings(image: str) -> frozenset[str]:
    """`mongo`, `mongo:latest` and `docker.io/library/mongo:latest` are one image."""
    from covey.images.reference import DEFAULT_REGISTRY, parse_reference

    if image == HOST_IMAGE:
        return frozenset([image])
    try:
        reference = parse_reference(image)
        tag = parse_reference(image.partition("@")[0]).version
    except ImageError:
        return frozenset([image])
    names = {reference.repository}
    if reference.registry == DEFAULT_REGISTRY:
        short = reference.path.removeprefix("library/")
        names |= {reference.path, short, f"{DEFAULT_REGISTRY}/{short}"}
    endings = {"", f":{tag}"}
    if reference.by_digest:
        endings |= {f"{ending}@{reference.version}" for ending in endings}
    if tag != "latest":  # a bare name means `latest`
        endings.remove("")
    return frozenset([image, *(name + ending for name in names for ending in endings)])
