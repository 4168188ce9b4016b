import pytest

from covey.api.process_user import ProcessUser
from covey.kubelet.gpus.cdi import Edits, Hook, Mount
from covey.kubelet.gpus.container import gpu_binds, with_gpus
from covey.kubelet.pod.inputs import ConfigError
from covey.linux.ids import IdMap
from covey.linux.sandbox.oci import ContainerSpec
from covey.linux.sandbox.rootfs import RootFs, host_files
from covey.linux.sandbox.user import SandboxUser

LDCACHE = Hook("createContainer", "/usr/bin/nvidia-ctk", ("nvidia-ctk", "hook", "update-ldcache"))


def spec_for(uid, ids):
    return ContainerSpec({}, "/", "p", SandboxUser(ProcessUser(uid), IdMap(ids, ids), owns_files=False), {})


def test_a_host_container_mounts_only_what_it_cannot_see(tmp_path):
    (tmp_path / "lib").touch()
    library = str(tmp_path / "lib")
    edits = Edits(mounts=(Mount(library, library, True), Mount("/elsewhere", library, True)))
    assert list(gpu_binds(edits, RootFs(host_files("/")))) == ["/elsewhere"]


def test_a_user_for_whom_nvidias_hooks_would_fail_is_told_why():
    edits = Edits(hooks=(LDCACHE,), groups=(44,))
    with pytest.raises(ConfigError, match="uid 1000 is not among covey's subordinate ids"):
        with_gpus(spec_for(1000, ids=1), edits, on_host=False)
    assert not with_gpus(spec_for(1000, ids=1), edits, on_host=True).hooks
    for fine in (spec_for(0, ids=1), spec_for(1000, ids=65536)):
        edited = with_gpus(fine, edits, on_host=False)
        assert (len(edited.hooks["createContainer"]), edited.user.identity.groups) == (1, (44,))
