import json
from pathlib import Path

import pytest

CHART = Path(__file__).with_name("chart")


@pytest.mark.parametrize("server_side", ["true", "false"])
def test_a_release_from_install_to_uninstall(user, server_side):
    def helm(*args):
        return user.run("helm", *args, "--wait", "--timeout=60s")

    def state():
        found = {(o["kind"], o["metadata"]["name"]): o for o in user.get("sts,deploy,cm")["items"]}
        database = found["StatefulSet", "db"]
        return {
            "ready": database["status"]["readyReplicas"],
            "variable": "env" in database["spec"]["template"]["spec"]["containers"][0],
            "extra": ("Deployment", "extra") in found,
            "hook": found["ConfigMap", "hook"]["data"]["revision"],
        }

    user.namespace += "-made-by-helm"
    helm("install", "r", CHART, "--create-namespace", f"--server-side={server_side}")
    assert state() == {"ready": 1, "variable": False, "extra": False, "hook": "1"}
    helm("upgrade", "r", CHART, "--set=replicas=3,extra=true")
    assert state() == {"ready": 3, "variable": True, "extra": True, "hook": "2"}
    helm("rollback", "r", "1")
    assert state() == {"ready": 1, "variable": False, "extra": False, "hook": "2"}
    history = json.loads(user.run("helm", "history", "r", "-o", "json").stdout)
    assert [entry["status"] for entry in history] == ["superseded", "superseded", "deployed"]
    helm("uninstall", "r")
    assert user.get("sts,svc,secrets")["items"] == []
