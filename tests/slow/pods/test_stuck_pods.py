"""A pod that cannot start waits for a change, and costs nothing meanwhile."""

from bench.processes import Processes
from covey import Cluster
from tests.e2e.pods.namespace import PodNamespace, core_object, mounts, pod, sh


async def test_the_cluster_falls_idle_and_a_pod_starts_once_it_can():
    env = [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    volumes = [{"name": "v", "configMap": {"name": "absent"}}]
    with Cluster(offline=True) as cluster:
        ns = PodNamespace(cluster)
        ns.apply(
            pod(sh(env=env), sh(name="other", env=env)),  # neither may wake the other
            pod(sh(volumeMounts=mounts(v="/v")), name="volume", volumes=volumes),
            pod(sh(image="example.com/absent"), name="image"),
            pod(sh(), name="sysctl", securityContext={"sysctls": [{"name": "net.no.such", "value": "1"}]}),
        )
        assert ns.waiting_reason('secret "s" not found') == "CreateContainerConfigError"
        await Processes((int((cluster.dir / "covey.pid").read_text()),)).cpu_seconds_when_idle()
        ns.start(
            core_object("Secret", "s", stringData={"k": "v"}), pod(sh(env=env), sh(name="other", env=env))
        )
