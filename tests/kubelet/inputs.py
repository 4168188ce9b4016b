"""Builders for a small pod and its PodInputs."""

import base64

from covey.api.resources import CONFIG_MAPS, SECRETS
from covey.kubelet.pod.inputs import PodInputs


def pod(**spec):
    metadata = {"name": "p", "namespace": "n", "uid": "u", "labels": {"a/b.c": 'say "x"'}}
    return {"metadata": metadata, "spec": {"containers": [{"name": "c"}], **spec}}


def inputs(container=None, config=None, secret=None):
    encoded = {key: base64.b64encode(value).decode() for key, value in (secret or {}).items()}
    stored = {(CONFIG_MAPS, "c"): {"data": config}, (SECRETS, "s"): {"data": encoded}}
    subject = pod(containers=[{"name": "c", **(container or {})}])
    return PodInputs(subject, "10.244.0.2", lambda *key: stored.get(key), {"cpu": "8"})
