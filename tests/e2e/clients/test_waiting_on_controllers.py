"""kubectl and helm wait on what these controllers write."""

import asyncio
import json

from covey.api.objects import annotations_of, name_of
from covey.api.resources import DEPLOYMENTS, JOBS, PODS
from tests.support.objects import new_object, template

WEB = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template("web")}


async def test_kubectl_rollout(control_plane, served):
    async def rollout(verb):
        return (await served.kubectl("rollout", verb, "deployment/web", "-n", control_plane.namespace)).stdout

    await control_plane.make(DEPLOYMENTS, "web", spec=WEB)
    await control_plane.running_pods(2)
    for verb, is_restarted in (("restart", True), ("undo", False)):
        await rollout(verb)
        assert "successfully rolled out" in await rollout("status")
        assert [bool(annotations_of(pod)) for pod in await control_plane.running_pods(2)] == [
            is_restarted
        ] * 2
    assert [line.split()[0] for line in (await rollout("history")).strip().splitlines()[2:]] == ["2", "3"]


async def test_helm_waits_for_a_hook_and_a_deployment(control_plane, served, tmp_path):
    hook = {"annotations": {"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-succeeded"}}
    job = new_object(
        JOBS,
        "migrate",
        control_plane.namespace,
        hook,
        spec={"template": template("j", restartPolicy="Never")},
    )
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")
    for obj in (job, new_object(DEPLOYMENTS, "web", control_plane.namespace, spec=WEB)):
        (tmp_path / f"templates/{name_of(obj)}.yaml").write_text(json.dumps(obj))
    async with asyncio.TaskGroup() as group:
        group.create_task(
            served.run("helm", "install", "web", tmp_path, "-n", control_plane.namespace, "--wait")
        )
        (pod,) = await control_plane.running_pods(1)
        assert await control_plane.list(DEPLOYMENTS) == []
        await control_plane.patch(PODS, name_of(pod), "status", status={"phase": "Succeeded"})
    assert (await control_plane.get(DEPLOYMENTS, "web"))["status"]["availableReplicas"] == 2
    await control_plane.gone(PODS, name_of(pod))
