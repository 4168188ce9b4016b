import json
import re

import pytest

from tests.e2e.clients.user import read_until, stateful_set
from tests.support.waiting import until


def variables(*names):
    return [{"name": name, "value": "1"} for name in names]


def main_container(obj):
    return obj["spec"]["template"]["spec"]["containers"][0]


def managers(obj):
    return {(entry["manager"], entry["operation"]) for entry in obj["metadata"]["managedFields"]}


def test_client_side_apply_and_diff(user):
    first, second = stateful_set(env=variables("A", "B")), stateful_set(env=variables("C", "A"))
    assert "created" in user.kubectl("apply -f -", input=first)
    assert "unchanged" in user.kubectl("apply -f -", input=first)
    user.kubectl("set env sts/web OTHERS=1")
    assert re.search(r"(?m)^\+ +- name: C$", user.fails("diff -f -", input=second).stdout)
    applied = user.run(
        "kubectl", "apply", "-f", "-", input={"apiVersion": "v1", "kind": "List", "items": [second]}
    )
    assert (applied.stdout, applied.stderr) == ("statefulset.apps/web configured\n", "")
    assert main_container(user.get("sts/web"))["env"] == variables("C", "A", "OTHERS")


def test_an_unknown_field_is_refused(user):
    refusal = user.fails("apply -f -", input=stateful_set(imag="typo")).stderr
    assert 'unknown field "spec.template.spec.containers[0].imag"' in refusal


def test_upgrade_to_server_side_apply(user):
    # No pods: kubectl gives up its hand-over of fields if it loses five races with a rollout's status.
    user.kubectl("apply -f -", input=stateful_set(replicas=0, env=variables("A", "B")))
    second = stateful_set(
        replicas=0, image="example.test/web:2", env=variables("A"), resources={"limits": {"cpu": 0.5}}
    )
    user.kubectl("apply --server-side -f -", input=second)
    upgraded = user.get("sts/web")
    assert managers(upgraded) == {("kubectl", "Apply"), ("kubectl-last-applied", "Apply")}
    assert main_container(upgraded)["env"] == variables("A")

    user.kubectl("scale sts/web --replicas=3")
    conflict = user.fails("apply --server-side -f -", input=second).stderr
    assert 'conflict with "kubectl" with subresource "scale" using apps/v1: .spec.replicas' in conflict
    forced = user.kubectl("apply --server-side --force-conflicts -o json -f -", input=second)
    assert json.loads(forced)["spec"]["replicas"] == 0


def test_a_custom_resource_applies_prints_and_explains(user):
    template = {"spec": stateful_set()["spec"]["template"]["spec"]}
    for size in (2, 3):
        group = {"size": size, "workerTemplate": template}
        envelope = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet"}
        manifest = {**envelope, "metadata": {"name": "x"}, "spec": {"leaderWorkerTemplate": group}}
        assert user.run("kubectl", "apply", "-f", "-", input=manifest).stderr == ""
    user.kubectl("wait --for=create pod/x-0-2 --timeout=60s")
    assert re.match(r"NAME +READY +DESIRED +UP-TO-DATE +AGE\nx ", user.kubectl("get lws"))
    assert re.search(r"size\s+<integer>", user.kubectl("explain lws.spec.leaderWorkerTemplate"))


def test_explain(user):
    explained = user.kubectl("explain sts.spec.template.spec.containers.livenessProbe.httpGet")
    assert re.search(r"port\s+<IntOrString> -required-\n\s+Name or number of the port", explained)


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole.get(key, {}), value) for key, value in part.items() if value is not None)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("create namespace made", {"status": {"phase": "Active"}}),
        ("create configmap c --from-literal=a=é --from-literal=b=", {"data": {"a": "é", "b": ""}}),
        ("create secret generic s --from-literal=a=b", {"data": {"a": "Yg=="}, "type": "Opaque"}),
        (
            "create deployment d --image=i --replicas=0 --port=80",
            {
                "spec": {
                    "replicas": 0,
                    "template": {"spec": {"containers": [{"ports": [{"protocol": "TCP"}]}]}},
                }
            },
        ),
        (
            "create service nodeport s --tcp=80:http",
            {"spec": {"ports": [{"port": 80, "targetPort": "http"}]}},
        ),
        ("create job j --image=i", {"spec": {"template": {"spec": {"restartPolicy": "Never"}}}}),
        ("create cronjob c --image=i --schedule=@daily", {"spec": {"schedule": "@daily"}}),
        ("create serviceaccount s", {"metadata": {"name": "s"}}),
        ("create quota q --hard=memory=1Gi", {"spec": {"hard": {"memory": "1Gi"}}}),
        ("create role r --verb=get --resource=pods", {"rules": [{"apiGroups": [""], "verbs": ["get"]}]}),
        ("create rolebinding r --role=r --user=u", {"subjects": [{"kind": "User", "name": "u"}]}),
        ("create pdb p --selector=a=b --max-unavailable=0", {"spec": {"maxUnavailable": 0}}),
        (
            "create ingress i --rule=a.test/=s:80",
            {"spec": {"rules": [{"host": "a.test", "http": {"paths": [{"pathType": "Exact"}]}}]}},
        ),
        ("create priorityclass low --value=-5", {"value": -5}),
    ],
    ids=lambda value: value.split()[1] if isinstance(value, str) else "",
)
def test_create_sends_protobuf(user, line, expected):
    created = json.loads(user.kubectl(f"{line} -o json"))
    assert contains(created, expected), created


def test_patch_label_scale_and_autoscale(user):
    user.kubectl("create -f -", input=stateful_set())
    user.kubectl(
        "patch sts/web -p", '{"spec":{"template":{"spec":{"containers":[{"name":"main","tty":true}]}}}}'
    )
    user.kubectl("patch sts/web --type=json -p", '[{"op":"add","path":"/spec/minReadySeconds","value":1}]')
    user.kubectl("label sts/web tier=front")
    user.kubectl("scale sts/web --current-replicas=2 --replicas=1")
    patched = user.get("sts/web")
    assert contains(
        patched, {"metadata": {"labels": {"tier": "front"}}, "spec": {"minReadySeconds": 1, "replicas": 1}}
    )
    assert contains(main_container(patched), {"image": "example.test/web:1", "tty": True})
    assert json.loads(user.kubectl("autoscale sts/web --max=4 -o json"))["spec"]["maxReplicas"] == 4


def test_get_watch_wait_and_describe(user):
    user.kubectl("create -f -", input=stateful_set(replicas=1))
    user.kubectl("rollout status sts/web --timeout=60s")
    with user.start("kubectl", "get", "pods", "-w", "-o", "wide") as watch:
        listed = read_until(watch.stdout, "web-0")
        user.kubectl("scale sts/web --replicas=2")
        read_until(watch.stdout, "web-1   1/1     Running")
    assert re.match(
        r"NAME +READY +STATUS +RESTARTS +AGE +IP +NODE +NOMINATED NODE +READINESS GATES\n", listed
    )
    user.kubectl("wait --for=condition=Ready pod/web-1 --timeout=60s")
    user.kubectl("create service clusterip web --tcp=80")
    assert re.search(r"statefulset.apps/web +2/2", user.kubectl("get all"))
    described = user.kubectl("describe sts/web svc/web pod/web-0 node/node-0")
    for line in (
        "SuccessfulCreate",
        r"Endpoints: +10\.244\.\S+:80,10",
        "Controlled By: +StatefulSet/web",
        "Allocatable:",
    ):
        assert re.search(line, described), described
    user.kubectl("delete sts/web --cascade=foreground --timeout=60s")
    assert user.get("pods")["items"] == []


def test_controllers_own_no_fields(user):
    user.kubectl("create -f -", input=stateful_set(replicas=1))
    user.kubectl("rollout status sts/web --timeout=60s")
    assert managers(user.get("sts/web")) == {("kubectl-create", "Update")}
    assert "managedFields" not in user.get("pod/web-0")["metadata"]


def test_rollout_undo(user):
    user.kubectl("create deployment d --image=example.test/web:1")
    user.kubectl("set image deployment/d web=example.test/web:2")
    user.kubectl("rollout status deployment/d --timeout=60s")
    user.kubectl("rollout undo deployment/d")
    assert main_container(user.get("deployment/d"))["image"] == "example.test/web:1"


def test_drain_evicts_within_the_budget(user):
    user.kubectl("create -f -", input=stateful_set("drained", replicas=2))
    user.kubectl("create pdb p --selector=app=drained --min-available=1")
    until(lambda: user.get("pdb/p")["status"]["disruptionsAllowed"])
    node = user.get("pod/drained-0")["spec"]["nodeName"]
    try:
        assert "pod/drained-0 evicted" in user.kubectl(
            f"drain {node} --pod-selector=app=drained --timeout=60s"
        )
        assert "Ready,SchedulingDisabled" in user.kubectl(f"get node {node}")
    finally:
        user.kubectl(f"uncordon {node}")


def test_tokens_and_auth(user):
    user.kubectl("create serviceaccount reader")
    user.kubectl(f"create rolebinding r --clusterrole=view --serviceaccount={user.namespace}:reader")
    token = f"--token={user.kubectl('create token reader --duration=1h').strip()}"
    assert f"system:serviceaccount:{user.namespace}:reader" in user.kubectl("auth whoami", token)
    assert user.kubectl("auth can-i list pods", token) == "yes\n"
    assert user.fails("auth can-i delete pods", token).stdout.startswith("no")
    assert re.search(r"(?m)^pods .*\[get list watch\]", user.kubectl("auth can-i --list", token))


def test_a_simulated_pod_says_why_it_has_no_log(user):
    user.kubectl("run p --image=i")
    assert "only simulates its pods" in user.fails("logs p").stderr


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("get --raw /api/v1/namespaces/NAMESPACE/pods/p:80/proxy", "only simulates its pods"),
        ("top pods", "metrics not available yet"),
    ],
)
def test_what_needs_real_pods_fails_cleanly(user, line, answer):
    user.kubectl("run p --image=i")
    user.kubectl("wait --for=condition=Ready pod/p")
    assert answer in user.fails(line.replace("NAMESPACE", user.namespace)).stderr
