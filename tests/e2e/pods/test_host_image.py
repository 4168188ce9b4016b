import os
import sys

import pytest

from covey import Cluster
from tests.e2e.pods.namespace import Space, mounts, pod, sh, thing
from tests.support.waiting import until


def test_a_pod_has_the_hosts_files_read_only_and_its_own_identity(space):
    aliases = [{"ip": "10.1.2.3", "hostnames": ["db"]}]
    ip = space.start(pod(sh(), hostname="h", subdomain="s", hostAliases=aliases))["status"]["podIP"]
    full_name = f"h.s.{space.namespace}.svc.cluster.local"
    assert space.sh("hostname; hostname -f; hostname -i; echo $HOSTNAME").split() == ["h", full_name, ip, "h"]
    assert space.sh("getent hosts db").split() == ["10.1.2.3", "db"]
    assert space.sh('pwd; echo "$PATH"').splitlines() == [os.getcwd(), os.environ["PATH"]]
    for path in ("./new", "/etc/new", "/usr/new"):
        assert "Read-only" in space.exec("touch", path, check=False).stderr
    assert space.sh(f"ls -A {space.cluster.dir} 2>/dev/null; true") == ""


def test_tmp_and_run_are_its_own(space, tmp_path):
    space.start(pod(sh()))
    assert space.sh(f"touch /tmp/mine /run/mine; test -e {tmp_path} || echo hidden") == "hidden"
    assert not os.path.exists("/run/mine")


def test_the_working_directory_and_virtualenv_show_even_under_tmp(tmp_path, monkeypatch):
    work, venv = tmp_path / "work", tmp_path / "venv"
    for directory in (work, venv / "bin", tmp_path / "other"):
        directory.mkdir(parents=True)
    (work / "input").write_text("from the working directory")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    (venv / "bin/tool").write_text(f"#!/bin/sh\ncat input; echo; ls {tmp_path} {venv}; ls -A .covey | wc -l")
    (venv / "bin/tool").chmod(0o755)
    monkeypatch.chdir(work)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    with Cluster(".covey", offline=True) as cluster:
        space = Space(cluster)
        space.start(pod(sh(volumeMounts=mounts(t="/tmp")), volumes=[{"name": "t", "emptyDir": {}}]))
        expected = f"from the working directory {tmp_path}: venv work {venv}: bin pyvenv.cfg 0"
        assert space.sh("tool").split() == expected.split()


def test_volumes_mount_where_the_host_has_no_such_directory(space):
    paths = {"a": "/no-such/data", "b": "/var/lib/no-such/data", "c": "/etc/no-such"}
    volumes = [{"name": name, "emptyDir": {}} for name in paths]
    space.start(pod(sh(volumeMounts=mounts(**paths), workingDir="/var/lib/elsewhere"), volumes=volumes))
    assert space.sh("touch ./x " + " ".join(f"{path}/x" for path in paths.values()) + "; pwd").endswith(
        "where"
    )
    assert space.sh("head -c5 /etc/passwd") == "root:"
    assert not any(os.path.exists(path) for path in paths.values())


def test_a_mapped_image_finds_a_missing_absolute_command_on_the_path(space):
    command = ["/opt/bitnami/bin/echo", "found"]
    space.apply(pod(sh(image="example.test/mapped:1", command=command), restartPolicy="Never"))
    assert space.finished()["phase"] == "Succeeded"
    assert space.logs() == "found\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program", 'exec: "no-such-program": executable file not found in $PATH'),
        ("/opt/bitnami/bin/echo", 'exec: "/opt/bitnami/bin/echo": no such file or directory'),
        ("/etc/passwd", 'exec: "/etc/passwd": permission denied'),
    ],
)
def test_a_command_that_cannot_run_is_named(space, command, cause):
    space.apply(pod(sh(command=[command])))
    assert space.waits_for(cause) == "CrashLoopBackOff"
    assert space.status("lastState", "terminated", "reason") == "StartError"


def test_a_missing_interpreter_is_told_from_a_missing_command(space):
    volume = {"name": "bin", "configMap": {"name": "bin", "defaultMode": 0o755}}
    main = sh(command=["/scripts/run"], volumeMounts=[{"name": "bin", "mountPath": "/scripts"}])
    space.apply(thing("ConfigMap", "bin", data={"run": "#!/no/such/shell"}), pod(main, volumes=[volume]))
    space.waits_for("its interpreter or loader does not")


def test_host_has_no_entry_point(space):
    space.apply(pod({"name": "main", "image": "example.test/mapped:1", "args": ["--port=1"]}))
    assert space.waits_for("set `command`") == "CreateContainerConfigError"


def test_the_account_token_opens_the_api_by_name(space):
    script = """if 1:
        import ssl, urllib.request
        home = "/var/run/secrets/kubernetes.io/serviceaccount"
        headers = {"Authorization": "Bearer " + open(f"{home}/token").read()}
        request = urllib.request.Request("https://kubernetes.default.svc/api", headers=headers)
        context = ssl.create_default_context(cafile=f"{home}/ca.crt")
        print(urllib.request.urlopen(request, context=context).status, open(f"{home}/namespace").read())
    """
    space.start(pod(sh()))
    assert space.exec(sys.executable, "-c", script).stdout.split() == ["200", space.namespace]


def test_variables_come_from_every_source_and_a_missing_one_is_waited_for(space):
    env = [
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "URL", "value": "$(PASSWORD)@$(IP)/$(C_MODE)"},
        {"name": "LD_LIBRARY_PATH", "value": "/nowhere"},
    ]
    source = [{"configMapRef": {"name": "c"}, "prefix": "C_"}]
    space.apply(
        thing("ConfigMap", "c", data={"MODE": "fast"}),
        pod(sh("echo $(URL); sleep 600", env=env, envFrom=source)),
    )
    assert space.waits_for('secret "s" not found') == "CreateContainerConfigError"
    space.apply(thing("Secret", "s", stringData={"k": "a b"}))
    url = f"a b@{space.ready()['status']['podIP']}/fast"
    assert until(space.logs) == url + "\n"
    assert space.sh("echo $URL $KUBERNETES_SERVICE_HOST $LD_LIBRARY_PATH") == f"{url} 10.96.0.1 /nowhere"


def test_thousands_of_variables_reach_the_process(space):
    many = thing("ConfigMap", "c", data={f"V{n}": "x" for n in range(4000)})
    space.start(many, pod(sh("env | grep -c ^V[0-9]; sleep 600", envFrom=[{"configMapRef": {"name": "c"}}])))
    assert until(space.logs) == "4000\n"
