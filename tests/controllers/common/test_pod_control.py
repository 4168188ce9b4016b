from covey.api.objects import format_time, name_of
from covey.controllers.common.pod_control import DELETION_COST, pods_to_delete


def test_the_order_in_which_pods_are_given_up():
    def pod(name, node, ready_since=None, cost="0"):
        conditions = [
            {"type": "Ready", "status": "True", "lastTransitionTime": format_time(ready_since or 0)}
        ]
        return {
            "metadata": {
                "name": name,
                "creationTimestamp": format_time(0),
                "annotations": {DELETION_COST: cost},
            },
            "spec": {"nodeName": node},
            "status": {"phase": "Running", "conditions": conditions if ready_since else []},
        }

    order = [
        pod("unplaced", ""),
        pod("unready", "a"),
        pod("cheap", "b", 1, cost="-1"),
        pod("crowded", "c", 2),
        pod("young", "d", 9),
        pod("old", "c", 1),
    ]
    assert pods_to_delete(sorted(order, key=name_of), 6) == order
