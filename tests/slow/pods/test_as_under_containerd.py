"""Behaviour that matches containerd's, tested without a kubelet. tests/upstream/node/containers has more."""

import warnings

import pytest

from tests.e2e.pods.namespace import mounts, pod, sh
from tests.support import images
from tests.support.waiting import until


def test_dev_shm_holds_64_mib_and_outlives_a_restart(ns):
    script = "test -e /dev/shm/f && exec sleep 600; head -c 70M /dev/zero >/dev/shm/f; exit 1"
    ns.apply(pod(sh(script), securityContext={"runAsUser": 1234}))
    until(lambda: ns.status("restartCount") == 1 and ns.status("ready"))
    assert ns.sh("stat -c %s /dev/shm/f; cat /proc/1/oom_score_adj").split() == [str(64 << 20), "1000"]


@pytest.mark.parametrize(("before", "kept"), [("true", ""), ("mkdir /v/data; touch /v/data/old", "new old")])
def test_an_images_volume_covers_a_pods_unless_that_has_files_there(ns, registry, before, kept):
    image = registry.push("volume:1", images.build(images.busybox_layer(), Volumes={"/v/data": {}}))
    shared = {"volumeMounts": mounts(v="/v")}
    inits = [sh(before, "before", **shared), sh("touch /v/data/new", "write", image=image, **shared)]
    ns.start(pod(sh(**shared), initContainers=inits, volumes=[{"name": "v", "emptyDir": {}}]))
    assert ns.sh("ls /v/data").split() == kept.split()


def test_a_liveness_probe_that_cannot_run_restarts_nothing(ns):
    probe = {"exec": {"command": ["no-such-program"]}, "periodSeconds": 1, "failureThreshold": 1}
    slower = {**probe, "exec": {"command": ["false"]}, "failureThreshold": 2}
    ns.start(pod(sh(livenessProbe=probe), sh(name="other", livenessProbe=slower)))
    until(lambda: ns.get()["status"]["containerStatuses"][1]["restartCount"])
    assert ns.status("restartCount") == 0
    assert any("probe errored" in message for message in ns.events("Unhealthy"))


def test_only_what_is_not_acted_on_earns_a_warning(ns):
    def warned(name, security, **spec):
        with warnings.catch_warnings(record=True, action="always") as caught:
            ns.cluster.apply(pod(sh(securityContext=security), name=name, **spec), namespace=ns.namespace)
        return " ".join(str(warning.message) for warning in caught)

    security = {"allowPrivilegeEscalation": True, "seccompProfile": {"type": "RuntimeDefault"}}
    sysctls = {"sysctls": [{"name": "kernel.shm_rmid_forced", "value": "1"}]}
    assert not warned("works", security, shareProcessNamespace=True, securityContext=sysctls)
    assert "CAP_" in warned("prefix", {"capabilities": {"add": ["CAP_NET_ADMIN"]}})
    assert "Localhost" in warned("local", {"seccompProfile": {"type": "Localhost", "localhostProfile": "a"}})
