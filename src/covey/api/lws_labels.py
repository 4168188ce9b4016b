"""The labels and annotations of a LeaderWorkerSet's objects. All but the last three are upstream's."""

_PREFIX = "leaderworkerset.sigs.k8s.io"

GROUP_KEY = f"{_PREFIX}/group-key"
REVISION = f"{_PREFIX}/template-revision-hash"
SUBGROUP_INDEX = f"{_PREFIX}/subgroup-index"
SUBGROUP_KEY = f"{_PREFIX}/subgroup-key"

SIZE = f"{_PREFIX}/size"
LEADER_NAME = f"{_PREFIX}/leader-name"
LEADER_REQUESTS_TPUS = f"{_PREFIX}/leader-requests-tpus"
SUBDOMAIN_POLICY = f"{_PREFIX}/subdomainPolicy"
SUBGROUP_SIZE = f"{_PREFIX}/subgroup-size"
SUBGROUP_POLICY = f"{_PREFIX}/subgroup-policy-type"
EXCLUSIVE = f"{_PREFIX}/exclusive-topology"
SUBGROUP_EXCLUSIVE = f"{_PREFIX}/subgroup-exclusive-topology"
RECREATE_AFTER_START = f"{_PREFIX}/experimental-recreate-group-after-start"

#: On a leader whose group was once complete, so that a missing worker counts as lost.
ASSEMBLED = "covey/assembled"
#: On a revision: the lowest group that its rollout has reached. Lower ones restart from the old revision.
REACHED = "covey/reached-group"
#: On a revision: its rollout is under way, although the older revisions have been deleted.
ROLLING_OUT = "covey/rolling-out"
