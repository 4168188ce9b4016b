import pytest

from covey.kubelet.pod.status import RuntimePodStatus, container_status, generate_pod_status
from tests.kubelet.inputs import pod


@pytest.mark.parametrize(
    ("policy", "states", "phase"),
    [  # w waiting, r running, a digit the exit code
        ("Always", "rw", "Pending"),
        ("Always", "00", "Running"),
        ("OnFailure", "01", "Running"),
        ("OnFailure", "00", "Succeeded"),
        ("Never", "1r", "Running"),
        ("Never", "01", "Failed"),
    ],
)
def test_phase_and_that_a_second_pass_changes_nothing(policy, states, phase):
    shapes = {"w": {"waiting": {}}, "r": {"running": {}}} | {
        str(n): {"terminated": {"exitCode": n}} for n in (0, 1)
    }
    subject = pod(restartPolicy=policy, containers=[{"name": "a"}, {"name": "b"}])
    pairs = zip(subject["spec"]["containers"], states, strict=True)
    runtime_status = RuntimePodStatus(
        "10.244.0.2", {c["name"]: container_status(c, shapes[state]) for c, state in pairs}
    )
    status = generate_pod_status(subject, runtime_status, now=0)
    assert status["phase"] == phase
    assert generate_pod_status({**subject, "status": status}, runtime_status, now=100) == status
