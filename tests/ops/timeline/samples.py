"""Made-up timelines and logs."""

from datetime import UTC, datetime

from covey.kubelet.container.log_archive import Run
from covey.ops.timeline.page import PageLogs, render_page

T0 = 1_800_000_000


def at(seconds, type, name, **fields):
    workload = f"statefulset/{name.rpartition('-')[0]}"
    entry = {"time": T0 + seconds, "type": type, "kind": "Pod", "namespace": "default", "name": name}
    return {**entry, "message": type.lower(), "uid": name, "workload": workload, "container": "app", **fields}


def fault(start, end, id, description, *pods):
    common = {"kind": "Fault", "namespace": "", "pods": [f"default/{pod}" for pod in pods]}
    return [
        at(start, "FaultStarted", id, message=f"started: {description}", **common),
        at(end, "FaultEnded", id, message=f"ended: {description}", **common),
    ]


def comes_up(name, seconds=0):
    return [at(seconds + step / 10, type, name) for step, type in enumerate(("Created", "Started", "Ready"))]


def lines(*timed):
    stamps = (
        datetime.fromtimestamp(T0 + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z") for seconds, _ in timed
    )
    return [(stamp.encode(), text.encode()) for stamp, (_, text) in zip(stamps, timed, strict=True)]


def run_of(pod):
    return Run("default", pod, pod, "app", 0)


def page(entries, logs, title="a test", why="every workload is ready"):
    page_logs = PageLogs()
    for pod, timed in logs.items():
        page_logs.add(run_of(pod), lines(*timed), cut=False)
    return render_page(title, sorted(entries, key=lambda entry: entry["time"]), page_logs, why, [])


def large_page(pods=100, lines_each=1000):
    names = [f"set{number // 10}-{number % 10}" for number in range(pods)]
    entries = [entry for name in names for entry in comes_up(name)]
    for number, name in enumerate(names):
        entries += [at(number + 1, "Exited", name, exitCode=1), *comes_up(name, number + 2)[1:]]
    text = "level=info component=raft msg='appended entries' term=7 follower=10.244.0.17:2380 index="
    logs = {name: [(n / 10, f"{text}{n} on {name}") for n in range(lines_each)] for name in names}
    return page([*entries, *fault(30, 50, "partition-a", "partition set0 <-x-> set1", *names[:20])], logs)
