"""Generated input: arbitrary JSON, and Deployments that overlap enough to merge and conflict."""

from hypothesis import strategies as st

_NAMES = [
    *("metadata", "spec", "template", "containers", "name", "env", "ports", "containerPort", "finalizers"),
    *("labels", "annotations", "selector", "strategy", "managedFields", "fieldsV1", "status", "", "."),
    *("$patch", "$retainKeys", "$setElementOrder/containers", "$deleteFromPrimitiveList/finalizers"),
]
words = st.sampled_from([*_NAMES, "delete", "replace", "merge", "p", "q"])
junk = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 80) | st.just(0.5) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


def deployment(random, name="web"):
    def some(*choices):
        return random.sample(choices, random.randint(0, len(choices)))

    def partly(**fields):
        return {key: value for key, value in fields.items() if random.random() < 0.6}

    def container(name):
        return {"name": name, "image": random.choice("aab")} | partly(
            env=[{"name": variable, "value": random.choice("112")} for variable in some(*"ABCD")],
            ports=[{"containerPort": port} for port in some(80, 81)],
            args=some("x", "y"),
            resources=partly(limits=partly(cpu=random.choice("12"), memory="1Gi")),
        )

    pod = {"containers": [container(name) for name in some(*"pqr") or "p"]}
    pod |= partly(nodeSelector=partly(a="1", b="2"))
    labels = {key: random.choice("112") for key in some(*"abc")}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name} | partly(labels=labels, finalizers=some("a.b/x", "a.b/y", "a.b/z")),
        "spec": {
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod},
            **partly(
                replicas=random.choice((1, 1, 2)),
                strategy=partly(rollingUpdate=partly(maxSurge=random.choice((1, 2)))),
            ),
        },
    }


def _slots(value):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield value, key
        yield from _slots(member)


deployments = st.randoms(use_true_random=True).map(deployment)


@st.composite
def damaged_deployments(draw):
    """A Deployment with a few values replaced by junk, or joined by a stray field or directive."""
    obj = draw(deployments)
    for _ in range(draw(st.integers(1, 3))):
        slots = list(_slots(obj))
        holder, key = slots[draw(st.integers(0, len(slots) - 1))]
        holder[draw(st.just(key) | words) if isinstance(holder, dict) else key] = draw(junk)
    return obj
