import pytest

from covey.api.pod_resources import pod_amount, qos_class
from covey.kubelet.resources.planner import allocated_before_restart, peak_was_over, why_pending

MI = 1 << 20


def container(cpu, **fields):
    return {"name": "a", "resources": {"requests": {"cpu": cpu}}, **fields}


def spec(cpu):
    return {"containers": [container(cpu)]}


@pytest.mark.parametrize(
    ("resources", "qos"),
    [
        ([{}], "BestEffort"),
        ([{"requests": {"cpu": "0"}, "limits": {"ephemeral-storage": "1Gi"}}], "BestEffort"),
        (
            [{"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "1000m", "memory": "1Gi"}}],
            "Guaranteed",
        ),
        (
            [{"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "1Gi"}}, {}],
            "Burstable",
        ),
        ([{"requests": {"cpu": "1"}, "limits": {"cpu": "1"}}], "Burstable"),
    ],
)
def test_qos_class(resources, qos):
    assert qos_class({"containers": [{"resources": each} for each in resources]}) == qos


def test_an_init_container_runs_beside_earlier_sidecars_only():
    sidecar = container("1", restartPolicy="Always")
    assert (
        pod_amount({**spec("1"), "initContainers": [sidecar, container("3"), sidecar]}, "requests", "cpu")
        == 4000
    )


@pytest.mark.parametrize(("cpu", "reason"), [("1", None), ("1500m", "Deferred"), ("3", "Infeasible")])
def test_a_resize_must_fit_the_node(cpu, reason):
    assert (why_pending(spec(cpu), [spec("1")], {"cpu": "2", "memory": "1Gi"}) or {}).get("reason") == reason


def test_a_pending_resize_is_not_granted_by_a_restart():
    status = {"containerStatuses": [container("1")], "conditions": [{"type": "PodResizePending"}]}
    assert allocated_before_restart({"spec": spec("9"), "status": status}) == {
        "a": {"requests": {"cpu": "1"}}
    }


@pytest.mark.parametrize(
    ("limit", "peak", "mapped", "inherited", "over"),
    [
        (64, 200, 0, 80, True),
        (64, 200, 150, 80, False),
        (64, 90, 0, 80, False),
        (16, 80, 0, 80, False),
        (0, 200, 0, 80, False),
    ],
)
def test_only_a_peak_that_nothing_else_explains_counts(limit, peak, mapped, inherited, over):
    assert peak_was_over(limit * MI, peak * MI, mapped * MI, inherited * MI) == over
