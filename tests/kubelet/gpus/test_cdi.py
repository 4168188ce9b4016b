import json

import pytest
import yaml

from covey.api.well_known import GPU
from covey.kubelet.gpus.cdi import Device, Edits, Hook, Mount, SpecError, parse_devices
from tests.support.gpus import device, specification

SAVED = """---
cdiVersion: 1.1.0
kind: nvidia.com/gpu
annotations: {added: later}
devices:
    - name: 0
      containerEdits:
        deviceNodes:
            - {path: /dev/nvidia0, major: 195, fileMode: 438, permissions: rwm}
            - {path: /dev/dri/card1, hostPath: /driver/dev/dri/card1, gid: 44}
        additionalGids: [0, 44]
containerEdits:
    env: [NVIDIA_VISIBLE_DEVICES=void]
    hooks:
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args: [nvidia-cdi-hook, chmod, --mode, "755"]
          env: [NVIDIA_CTK_DEBUG=false]
    mounts:
        - {hostPath: /driver/libcuda.so.1, containerPath: /lib/libcuda.so.1, options: [ro, nosuid, rbind]}
"""


@pytest.mark.parametrize(
    "text", [SAVED, "\ufeff" + SAVED.replace("\n", "\r\n"), json.dumps(yaml.safe_load(SAVED), indent="\t")]
)
def test_a_specification_is_read_as_it_is_saved(text):
    nodes = Mount("/dev/nvidia0", "/dev/nvidia0"), Mount("/dev/dri/card1", "/driver/dev/dri/card1")
    args = ("nvidia-cdi-hook", "chmod", "--mode", "755")
    common = Edits(
        mounts=(Mount("/lib/libcuda.so.1", "/driver/libcuda.so.1", read_only=True),),
        env=("NVIDIA_VISIBLE_DEVICES=void",),
        hooks=(Hook("createContainer", "/usr/bin/nvidia-cdi-hook", args, ("NVIDIA_CTK_DEBUG=false",)),),
    )
    assert parse_devices(text.encode(), "f", GPU) == [Device("0", "f", Edits(nodes, groups=(44,)), common)]


def test_another_vendors_specification_is_not_examined():
    assert parse_devices(b"kind: example.com/fpga\ndevices: 7", "f", GPU) == []


def with_edits(**edits):
    return json.dumps(specification(device("0", "/dev/nvidia0"), **edits))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("[]", "it is not a map of fields"),
        ("kind: a\n\tdevices: []", "line 2"),
        ("cdiVersion: 0.5.0", "kind is missing"),
        (f"kind: {GPU}", "cdiVersion is missing"),
        (json.dumps(specification()), "it lists no devices"),
        (json.dumps(specification("0")), "devices[0] must be a map"),
        (json.dumps(specification(device("0", "nvidia0"))), "deviceNodes[0].path must be an absolute path"),
        (with_edits(env=["A"]), "containerEdits.env[0] must be NAME=VALUE"),
        (with_edits(env=["A=\0"]), "env[0] contains a NUL byte"),
        (with_edits(mounts={"a": 1}), "containerEdits.mounts must be a list"),
        (with_edits(mounts=[{"hostPath": "/a"}]), "mounts[0].containerPath is missing"),
        (with_edits(mounts=[{"type": "tmpfs"}]), "only bind mounts"),
        (with_edits(hooks=[{"hookName": "early", "path": "/a"}]), "hooks[0].hookName must be one of"),
        (with_edits(additionalGids=["video"]), "additionalGids[0] must be a whole number"),
    ],
)
def test_an_error_names_its_place_and_cause(text, cause):
    with pytest.raises(SpecError) as raised:
        parse_devices(text.encode(), "f", GPU)
    assert cause in str(raised.value)
