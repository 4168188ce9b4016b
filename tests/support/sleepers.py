"""Workloads of any kind, whose pods by default only sleep."""


def workload(kind, name, command=("sleep", "1000"), image="host", labels=None, **spec):
    pod = {"containers": [{"name": "main", "image": image, "command": command}]}
    template = {"metadata": {"labels": {"app": name, **(labels or {})}}, "spec": pod}
    version = "apps/v1"
    if kind == "Job":
        version, pod["restartPolicy"], spec["template"] = "batch/v1", "Never", template
    elif kind == "LeaderWorkerSet":
        version = "leaderworkerset.x-k8s.io/v1"
        spec["leaderWorkerTemplate"] = {"size": 2, "workerTemplate": template}
    else:
        spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
