import json

import pytest

from covey.api.objects import dig
from tests.e2e.pods.namespace import core_object, mounts, pod, sh
from tests.support.waiting import until


def add(ns, *containers):
    patch = json.dumps({"spec": {"ephemeralContainers": containers}})
    ns.kubectl("patch", "pod", "p", "--subresource=ephemeralcontainers", "--patch", patch)


def state(ns, name):
    statuses = dig(ns.get(), "status", "ephemeralContainerStatuses", default=())
    return next((status["state"] for status in statuses if status["name"] == name), {})


def test_kubectl_debug_sees_its_targets_processes_and_leaves_the_pod_as_it_was(ns):
    ns.start(pod(sh()))
    command = ("sh", "-c", "cat /proc/1/comm; sleep 601 & exit 3")
    ns.kubectl("debug", "p", "--image=host", "--profile=general", "-c=d", "--target=main", "--", *command)
    assert until(lambda: state(ns, "d").get("terminated"))["exitCode"] == 3
    assert ns.kubectl("logs", "p", "-c=d") == "sleep\n"
    assert "sleep601" not in ns.sh("cat /proc/[0-9]*/cmdline | tr -d '\\0'")
    assert ns.ready()["status"]["phase"] == "Running"
    ns.kubectl("label", "pod/p", "still=editable")


def test_one_can_be_the_first_to_mount_a_volume_and_ends_with_its_pod(ns):
    volume = {"name": "v", "configMap": {"name": "c"}}
    ns.start(core_object("ConfigMap", "c", data={"k": "text"}), pod(sh(), volumes=[volume]))
    add(ns, sh(name="d", volumeMounts=mounts(v="/v")))
    until(lambda: "running" in state(ns, "d"))
    assert ns.kubectl("exec", "p", "-c=d", "--", "cat", "/v/k") == "text"
    ns.delete()
    until(lambda: not ns.names())


def test_one_cannot_be_changed_or_have_what_only_other_containers_have(ns):
    ns.start(pod(sh()))
    add(ns, sh(name="d"))
    for container, cause in [
        (sh("true", "d"), "may not be changed or removed"),
        (sh(), "Duplicate value"),
        (sh(name="e", targetContainerName="absent"), "must name a container"),
        (sh(name="e", ports=[{"containerPort": 1}]), "cannot be set for an Ephemeral Container"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            add(ns, container)
