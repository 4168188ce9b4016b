"""covey as a new user gets it: installed outside the checkout, and run without root."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from covey.linux.namespaces import remove_tree
from tests.support.programs import ROOT, program

NOBODY = 65534
MAX_INSTALL_MIB, MAX_INSTALL_FILES = 175, 6000
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]
KEEPER = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: keeper}
spec:
  containers:
    - {name: app, image: host, command: [sleep, "600"], volumeMounts: [{name: data, mountPath: /data}]}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
"""


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link_or_copy(source, destination):
    try:
        os.link(os.path.realpath(source), destination)
    except OSError:
        shutil.copy(source, destination)


@pytest.fixture(scope="module")
def shelf():
    """A place that any user can read, with the project's sources, its dependencies and kubectl."""
    path = Path(tempfile.mkdtemp(prefix="covey-user-"))
    path.chmod(0o755)
    generated = shutil.ignore_patterns("__pycache__", "definitions.json", "NOTICE")
    shutil.copytree(ROOT / "src", path / "project/src", ignore=generated)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, path / "project")
    unneeded = shutil.ignore_patterns("*covey*", "mypy*", "kubernetes", "kubernetes_validate*", "pip")
    shutil.copytree(
        sysconfig.get_path("purelib"), path / "libraries", ignore=unneeded, copy_function=link_or_copy
    )
    link_or_copy(program("kubectl"), path / "kubectl")
    yield path
    remove_tree(path)


def from_wheel(shelf, home):
    """Built from an sdist, as a release is."""
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", home, cwd=shelf / "project")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", home, next(home.glob("covey-*.tar.gz")))
    return next(home.glob("covey-*.whl"))


def from_git(shelf, home):
    git = [program("git"), "-C", shelf / "project", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run(*git, *command)
    return f"git+file://{shelf}/project"


def install(shelf, home, source):
    run(sys.executable, "-m", "venv", "--without-pip", home / "venv")
    site = next(home.glob("venv/lib/*/site-packages"))
    (site / "libraries.pth").write_text(f"{shelf}/libraries\n")
    pip = {**os.environ, "PYTHONPATH": sysconfig.get_path("purelib")}
    run(
        home / "venv/bin/python",
        *PIP[1:],
        "install",
        "--ignore-installed",
        *OFFLINE,
        source(shelf, home),
        env=pip,
    )
    (home / "venv/bin/kubectl").symlink_to(shelf / "kubectl")


def installed_files(package, extras=()):
    """The files of a package and of all that it requires, with their bytecode."""
    files = {file.locate() for file in package.files}
    for requirement in map(Requirement, package.requires or ()):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            files |= installed_files(distribution(requirement.name), requirement.extras)
    return files


def check_install(home):
    site = next(home.glob("venv/lib/*/site-packages"))
    notice = (site / "covey/api/openapi/NOTICE").read_text()
    assert "The Kubernetes Authors" in notice
    assert distribution("kubernetes-validate").read_text("licenses/LICENSE") in notice
    files = installed_files(next(distributions(name="covey", path=[str(site)])))
    assert any("aiohttp" in file.parts for file in files)
    assert len(files) <= MAX_INSTALL_FILES
    assert sum(file.stat().st_size for file in files if file.exists()) <= MAX_INSTALL_MIB * 2**20


def shell_of_ordinary_user(home, subordinate_ids):
    """Root becomes `nobody`, with or without a range in a private /etc/subuid. Others stay themselves."""
    become = []
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        (home / "subid").write_text(f"{NOBODY}:200000:65536\n" * subordinate_ids)
        binds = " && ".join(f"mount --bind {shlex.quote(str(home))}/subid /etc/sub{k}id" for k in "ug")
        become = ["unshare", "--mount", "sh", "-c", f'{binds} && exec "$@"', "sh"]
        become += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    environment = {
        "HOME": str(home),
        "PATH": f"{home}/venv/bin:/usr/bin:/bin",
        "KUBECONFIG": ".covey/kubeconfig",
    }
    return lambda line: run(*become, "sh", "-c", line, cwd=home, env=environment)


@pytest.mark.parametrize(("source", "subordinate_ids"), [(from_wheel, False), (from_git, True)])
def test_pods_fetch_from_each_other_by_name(shelf, source, subordinate_ids):
    program("curl")
    home = shelf / source.__name__
    home.mkdir()
    install(shelf, home, source)
    check_install(home)
    shutil.copy(ROOT / "examples/web.yaml", home / "app.yaml")
    (home / "keeper.yaml").write_text(KEEPER)
    shell = shell_of_ordinary_user(home, subordinate_ids)
    assert shell("python -c 'import covey; print(covey.__file__)'").startswith(f"{home}/venv/")
    assert int(shell("id -u")) != 0
    assert "MISSING" not in shell("covey doctor")

    try:
        shell("covey up --offline --detach --wait -f app.yaml -f keeper.yaml")
        assert shell("kubectl get pods --no-headers").count("1/1") == 3 + 2 * 2 + 1
        fetch = "curl -sS web-1.web:8080/hostname $LWS_LEADER_ADDRESS:8080/hostname"
        assert shell(f"kubectl exec model-1-1 -- sh -c '{fetch}'").split() == ["web-1", "model-1"]
        assert "GET /hostname" in shell("kubectl logs web-1")
        terminal = (
            '{"spec": {"containers": [{"name": "t", "image": "host", "command": ["tty"], "tty": true}]}}'
        )
        shell(f"kubectl run t --image=host --restart=Never --overrides='{terminal}'")
        shell("kubectl wait pod/t --for=jsonpath={.status.phase}=Succeeded")
        shell(
            "covey exec keeper -- sh -c 'mkdir /data/sealed && touch /data/sealed/x && chmod 0 /data/sealed'"
        )
        if os.geteuid() == 0:
            ids = shell("cat /proc/$(cat .covey/covey.pid)/uid_map").split()
            assert ids == ["0", str(NOBODY), "1", *(["1", "200000", "65536"] * subordinate_ids)]
    finally:
        shell("covey down --purge")
    assert not (home / ".covey").exists()
    assert shell("covey run --offline -- sh -c 'id -u; touch written'") == shell("id -u")
    assert (home / "written").exists()
