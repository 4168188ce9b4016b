"""The compared pods' image: busybox, observe.sh, and files with owners, modes and capabilities."""

from pathlib import Path

from tests.support import images
from tests.support.programs import program

#: The same layers, by the user that the image's configuration names.
USERS = {"root": "", "named": "app", "numeric": "1000:2000", "unknown": "4321", "missing": "nobody-here"}
_NET_BIND_SERVICE = bytes.fromhex("01000002" + "00040000" + "00000000" * 3).decode()
_SIDECAR = """#!/bin/sh
trap 'exit 0' TERM
for kind in ipc uts net pid mnt; do readlink /proc/self/ns/$kind >/dev/shm/$kind; done
touch /dev/mqueue/queue /dev/shm/started
sleep 600 & wait
"""


def image_name(user="root"):
    return f"example.test/observer:{user}"


def archives():
    """Yields each image as an OCI archive."""
    grep = Path(program("grep")).read_bytes()  # busybox would drop what it gains
    top = images.tar(
        *images.host_programs(gnugrep="grep"),
        images.file("bin/setuid", grep, 0o4755),
        images.file(
            "bin/capable", grep, 0o755, pax_headers={"SCHILY.xattr.security.capability": _NET_BIND_SERVICE}
        ),
        images.file("bin/observe", Path(__file__).with_name("observe.sh").read_text(), 0o755),
        images.file("bin/sidecar", _SIDECAR, 0o755),
        images.file("bin/no-interpreter", "#!/bin/absent\n", 0o755),
        images.file("bin/no-format", "echo text\n", 0o755),
        images.file("bin/root-only", "#!/bin/sh\n", 0o700),
        images.file("etc/group", "root:x:0:\napp:x:1001:\nextra:x:1500:app\nwheel:x:10:root\n"),
        *map(images.directory, ("mnt", "run", "var", "home", "image")),
        images.symlink("var/run", "/run"),
        images.directory("home/app", 0o700, uid=1000, gid=1001),
        images.directory("image/volume", 0o750, uid=1000, gid=1001),
        images.file("image/volume/seed", "seed\n", 0o640, uid=1000, gid=1001),
        images.directory("image/shared", 0o2775, gid=1500),
        images.file("image/shared/file", "file\n", 0o664, gid=1500),
        images.symlink("image/link", "shared"),
    )
    for user, spelling in USERS.items():
        config = {"User": spelling, "Env": ["PATH=/bin", "FROM_IMAGE=1"], "Cmd": ["observe"]}
        built = images.build(images.busybox_layer(), top, Volumes={"/image/volume": {}}, **config)
        yield images.oci_archive(built, image_name(user))
