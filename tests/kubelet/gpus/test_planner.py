import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.pod_resources import pod_amount
from covey.api.well_known import GPU
from covey.kubelet.gpus.planner import assign, edits_for, take_inventory
from tests.support.gpus import device, limits, specification

N0, N1, CTL, CARD = "/dev/nvidia0", "/dev/nvidia1", "/dev/nvidiactl", "/dev/dri/card1"
CAP = "/dev/nvidia-caps/nvidia-cap21"


def saved(names, **common):
    return json.dumps(
        specification(*(device(name, *nodes) for name, nodes in names.items()), **common)
    ).encode()


@pytest.mark.parametrize(
    ("names", "gpus"),
    [
        ({"0": [N0, CARD], "1": [N1], "GPU-a": [N0, CARD], "GPU-b": [N1], "all": [N0, N1, CARD]}, ["0", "1"]),
        ({"all": [N0], "gpu0": [N0]}, ["gpu0"]),
        ({"0": [N0], "1:0": [N1, CAP], "MIG-a": [N1, CAP], "all": [N0, N1, CAP]}, ["0"]),
        ({"gpu0": [N0], "gpu1": [N1], "mig1:0": [N1, CAP]}, ["gpu0"]),
        ({"0": [N0, CTL], "1": [N1, CTL], "pair": [N0, N1, CTL], "none": []}, ["0", "1"]),
        ({"a": ["/dev/a", CTL], "b": ["/dev/b", CTL], "both": ["/dev/a", "/dev/b", CTL]}, ["a", "b"]),
        ({"all": ["/dev/dxg"]}, ["all"]),  # WSL
        ({"all": [N0, N1]}, []),
        ({"0:0": [N0, CAP], "all": [N0, CAP]}, []),
    ],
)
def test_each_whole_gpu_counts_once(names, gpus):
    inventory = take_inventory([{"f": saved(names)}])
    assert [gpu.device.name for gpu in inventory.gpus] == gpus
    assert len({gpu.node for gpu in inventory.gpus}) == len(gpus)
    assert bool(inventory.problems) == (not gpus)


def test_a_later_directory_wins_under_any_name():
    early, late = saved({"0": [N1], "GPU-a": [N0], "GPU-b": [N1]}), saved({"0": [N0]})
    gpus = take_inventory([{"early": early}, {"late": late}]).gpus
    assert [(gpu.node, gpu.device.file) for gpu in gpus] == [(N0, "late"), (N1, "early")]


def test_a_broken_file_is_named_and_spoils_no_other():
    summary = take_inventory([{"a": saved({"0": [N0]}), "b": saved({"0": [N1]}), "c": b""}]).summary()
    left_out = "b: the device 0 is already defined in a; c: it is empty"
    assert summary == (1, f"All nodes share the host's 1 GPU, from a. Left out: {left_out}")


def test_a_host_with_only_other_devices_has_no_specification():
    assert take_inventory([{"a": b"kind: example.com/fpga"}, {}]).summary() is None


def test_common_edits_are_made_once():
    hook = {"hookName": "createContainer", "path": "/hook"}
    data = saved({"0": [N0], "1": [N1]}, deviceNodes=[{"path": CTL}], hooks=[hook])
    edits = edits_for(take_inventory([{"f": data}]).gpus)
    assert ([node.path for node in edits.device_nodes], len(edits.hooks)) == ([CTL, N0, N1], 1)


@given(
    inits=st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=4),
    apps=st.lists(st.integers(0, 3), min_size=1, max_size=3),
)
def test_containers_that_run_together_share_none_of_what_the_pod_was_scheduled_for(inits, apps):
    wanted = [*inits, *((count, True) for count in apps)]
    containers = [
        {"name": str(index), "resources": limits(count), **({"restartPolicy": "Always"} if lasts else {})}
        for index, (count, lasts) in enumerate(wanted)
    ]
    spec = {"initContainers": containers[: len(inits)], "containers": containers[len(inits) :]}
    assigned, in_use = assign(spec, range(pod_amount(spec, "limits", GPU))), set()
    for index, (count, lasts) in enumerate(wanted):
        own = set(assigned.get(str(index), ()))
        assert (len(own), own & in_use, str(index) in assigned) == (count, set(), count > 0)
        in_use |= own if lasts else set()
