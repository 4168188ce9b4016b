"""Boots the image of `build-image` under qemu, and runs one command there as an ordinary user.

`python -m tests.vm.machine COMMAND...` does that by hand.
"""

import io
import shlex
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from tests.support.programs import ROOT, program

IMAGE = ROOT / ".tools/vm"
#: Set in the virtual machine.
IN_GUEST = "COVEY_TEST_VM"
_UID = 1000
_EXIT = "covey-vm exit code "
#: As root. A login through PAM gives the user a session and a systemd of its own, as ssh would.
_RUN = """
runuser --login user --command {command}
echo "{exit}$?"
"""
_AS_USER = f"cd covey; export PATH=/opt/venv/bin:$PWD/.tools/bin:$PATH {IN_GUEST}=1 CI=1 NO_COLOR=1; exec "
# With no random addresses, qemu translates each library once, and not once for every process.
_KERNEL_ARGUMENTS = "root=/dev/vda rw console=ttyS0 quiet panic=-1 norandmaps mitigations=off"


def run_in_machine(*command, timeout):
    """Prints the command's output as it comes, and returns its exit code. No change to the image is kept."""
    with tempfile.TemporaryDirectory(dir=IMAGE) as scratch:
        project, console = Path(scratch, "project.tar"), Path(scratch, "console")
        _pack(project, _RUN.format(command=shlex.quote(_AS_USER + shlex.join(command)), exit=_EXIT))
        argv = [program("timeout"), "--foreground", str(timeout), *_qemu(project.name, console.name)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "errors": "replace"}
        code = None
        with subprocess.Popen(argv, cwd=scratch, env={"TMPDIR": scratch}, **streams) as qemu:
            try:
                for line in qemu.stdout:
                    print(line, end="", flush=True)
                    code = int(line.partition(_EXIT)[2]) if _EXIT in line else code
            finally:
                qemu.terminate()
        if code is None:
            raise RuntimeError(
                f"the command did not finish. The console ends:\n{console.read_text()[-3000:]}"
            )
        return code


def _qemu(project, console):
    return [
        *(program("qemu-system-x86_64"), "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"),
        *("-accel", "tcg,tb-size=512", "-cpu", "Nehalem", "-smp", "1", "-m", "2304"),
        # The guest's clock counts its instructions, so a slow or busy host does not make tests time out.
        *("-icount", "shift=0", "-rtc", "clock=vm"),
        *("-kernel", "../vmlinuz", "-initrd", "../initrd.img", "-append", _KERNEL_ARGUMENTS),
        *("-drive", "file=../disk.img,format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={project},format=raw,if=virtio,readonly=on"),
        *("-device", "virtio-rng-pci", "-serial", f"file:{console}", "-serial", "stdio"),
    ]


def _pack(path, script):
    """The working tree, what installing it made, and kubectl, which Debian has in too old a version."""

    def as_user(member):
        member.uid = member.gid = _UID
        member.uname = member.gname = ""
        return None if "__pycache__" in member.name else member

    metadata = next(file for file in distribution("covey").files if file.name == "METADATA").locate().parent
    with tarfile.open(path, "w", dereference=True) as archive:
        archive.add(ROOT, "covey", recursive=False, filter=as_user)
        for name in ("src", "tests", "examples", "pyproject.toml"):
            archive.add(ROOT / name, f"covey/{name}", filter=as_user)
        archive.add(metadata, f"covey/src/{metadata.name}", filter=as_user)
        archive.add(program("kubectl"), "covey/.tools/bin/kubectl", filter=as_user)
        member = tarfile.TarInfo("run")
        member.size = len(script.encode())
        archive.addfile(member, io.BytesIO(script.encode()))


if __name__ == "__main__":
    sys.exit(run_in_machine(*sys.argv[1:], timeout=3600))
