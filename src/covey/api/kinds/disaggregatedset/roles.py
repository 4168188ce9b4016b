"""The names and labels that a DisaggregatedSet gives its roles' objects. All are upstream's."""

from hashlib import sha256

import orjson

from covey.api.objects import Obj, dig, without_nulls
from covey.api.quantities import scaled_count
from covey.api.resources import DISAGGREGATED_SETS

SET_NAME = f"{DISAGGREGATED_SETS.group}/name"
ROLE = f"{DISAGGREGATED_SETS.group}/role"
SLICE = f"{DISAGGREGATED_SETS.group}/slice"
REVISION = f"{DISAGGREGATED_SETS.group}/revision"
#: On a LeaderWorkerSet of an old revision: its replicas when the rollout began.
INITIAL_REPLICAS = f"{DISAGGREGATED_SETS.group}/initial-replicas"

SERVICE_SUFFIX = "-prv"
POD_TEMPLATES = ("leaderTemplate", "workerTemplate")


def revision_of(spec: Obj) -> str:
    """Hashes the roles' names and templates. Names hold the hash, so changing this would roll every set."""
    templates = [
        [role["name"], without_nulls(role["spec"]["leaderWorkerTemplate"])] for role in spec["roles"]
    ]
    return sha256(orjson.dumps(templates, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]


def lws_name(set_name: str, slice_index: int, revision: str, role: str) -> str:
    return f"{set_name}-{slice_index}-{revision}-{role}"


def scaler_name(set_name: str, role: str) -> str:
    return f"{set_name}-{role}"


def is_external(role: Obj) -> bool:
    """Whether the role takes its replicas from a scaler."""
    return bool(dig(role, "scaling", "mode") == "External")


def allowance(rolling: Obj, replicas: int) -> tuple[int, int]:
    """The surge and the unavailable groups that a rollingUpdateConfiguration comes to."""
    return (
        scaled_count(rolling.get("maxSurge", 0), replicas, round_up=True),
        scaled_count(rolling.get("maxUnavailable", 1), replicas, round_up=False),
    )
