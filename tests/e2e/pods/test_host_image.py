import os
import sys

import pytest

from covey import Cluster
from tests.e2e.pods.namespace import PodNamespace, core_object, mounts, pod, sh
from tests.support.waiting import until


def test_a_pod_has_the_hosts_files_read_only_and_its_own_identity(ns):
    aliases = [{"ip": "10.1.2.3", "hostnames": ["db"]}]
    ip = ns.start(pod(sh(), hostname="h", subdomain="s", hostAliases=aliases))["status"]["podIP"]
    full_name = f"h.s.{ns.namespace}.svc.cluster.local"
    assert ns.sh("hostname; hostname -f; hostname -i; echo $HOSTNAME").split() == ["h", full_name, ip, "h"]
    assert ns.sh("getent hosts db").split() == ["10.1.2.3", "db"]
    assert ns.sh('pwd; echo "$PATH"').splitlines() == [os.getcwd(), os.environ["PATH"]]
    for path in ("./new", "/etc/new", "/usr/new"):
        assert "Read-only" in ns.exec("touch", path, check=False).stderr
    assert ns.sh(f"ls -A {ns.cluster.dir} 2>/dev/null; true") == ""


def test_tmp_and_run_are_its_own(ns, tmp_path):
    ns.start(pod(sh()))
    assert ns.sh(f"touch /tmp/mine /run/mine; test -e {tmp_path} || echo hidden") == "hidden"
    assert not os.path.exists("/run/mine")


def test_the_working_directory_and_virtualenv_show_even_under_tmp(tmp_path, monkeypatch):
    work, venv = tmp_path / "work", tmp_path / "venv"
    for directory in (work, venv / "bin", tmp_path / "other"):
        directory.mkdir(parents=True)
    (work / "input").write_text("from the working directory")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    (venv / "bin/tool").write_text(f"#!/bin/sh\ncat input; echo; ls {tmp_path} {venv}; ls -A .covey | wc -l")
    (venv / "bin/tool").chmod(0o755)
    for wrapper in ("bwrap", "env", "nsenter", "setpriv", "setsid"):  # covey must not need these
        (venv / "bin" / wrapper).symlink_to("/bin/false")
    monkeypatch.chdir(work)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    with Cluster(".covey", offline=True) as cluster:
        ns = PodNamespace(cluster)
        ns.start(pod(sh(volumeMounts=mounts(t="/tmp")), volumes=[{"name": "t", "emptyDir": {}}]))
        expected = f"from the working directory {tmp_path}: venv work {venv}: bin pyvenv.cfg 0"
        assert ns.sh("tool").split() == expected.split()


def test_volumes_mount_where_the_host_has_no_such_directory(ns):
    paths = {"a": "/no-such/data", "b": "/var/lib/no-such/data", "c": "/etc/no-such"}
    volumes = [{"name": name, "emptyDir": {}} for name in paths]
    ns.start(pod(sh(volumeMounts=mounts(**paths), workingDir="/var/lib/elsewhere"), volumes=volumes))
    assert ns.sh("touch ./x " + " ".join(f"{path}/x" for path in paths.values()) + "; pwd").endswith("where")
    assert ns.sh("head -c5 /etc/passwd") == "root:"
    assert not any(os.path.exists(path) for path in paths.values())


def test_a_mapped_image_finds_a_missing_absolute_command_on_the_path(ns):
    command = ["/opt/bitnami/bin/echo", "found"]
    ns.apply(pod(sh(image="example.test/mapped:1", command=command), restartPolicy="Never"))
    assert ns.finished()["phase"] == "Succeeded"
    assert ns.logs() == "found\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program", 'exec: "no-such-program": executable file not found in $PATH'),
        ("/opt/bitnami/bin/echo", 'exec: "/opt/bitnami/bin/echo": no such file or directory'),
        ("/etc/passwd", 'exec: "/etc/passwd": permission denied'),
    ],
)
def test_a_command_that_cannot_run_is_named(ns, command, cause):
    ns.apply(pod(sh(command=[command])))
    assert ns.waiting_reason(cause) == "CrashLoopBackOff"
    assert ns.status("lastState", "terminated", "reason") == "StartError"


def test_a_missing_interpreter_is_told_from_a_missing_command(ns):
    volume = {"name": "bin", "configMap": {"name": "bin", "defaultMode": 0o755}}
    main = sh(command=["/scripts/run"], volumeMounts=[{"name": "bin", "mountPath": "/scripts"}])
    ns.apply(core_object("ConfigMap", "bin", data={"run": "#!/no/such/shell"}), pod(main, volumes=[volume]))
    ns.waiting_reason("its interpreter or loader does not")


def test_host_has_no_entry_point(ns):
    ns.apply(pod({"name": "main", "image": "example.test/mapped:1", "args": ["--port=1"]}))
    assert ns.waiting_reason("set `command`") == "CreateContainerConfigError"


def test_the_account_token_opens_the_api_by_name(ns):
    script = """if 1:
        import ssl, urllib.request
        home = "/var/run/secrets/kubernetes.io/serviceaccount"
        headers = {"Authorization": "Bearer " + open(f"{home}/token").read()}
        request = urllib.request.Request("https://kubernetes.default.svc/api", headers=headers)
        context = ssl.create_default_context(cafile=f"{home}/ca.crt")
        print(urllib.request.urlopen(request, context=context).status, open(f"{home}/namespace").read())
    """
    ns.start(pod(sh()))
    assert ns.exec(sys.executable, "-c", script).stdout.split() == ["200", ns.namespace]


def test_variables_come_from_every_source_and_a_missing_one_is_waited_for(ns):
    env = [
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "URL", "value": "$(PASSWORD)@$(IP)/$(C_MODE)"},
        {"name": "LD_LIBRARY_PATH", "value": "/nowhere"},
    ]
    source = [{"configMapRef": {"name": "c"}, "prefix": "C_"}]
    ns.apply(
        core_object("ConfigMap", "c", data={"MODE": "fast"}),
        pod(sh("echo $(URL); sleep 600", env=env, envFrom=source)),
    )
    assert ns.waiting_reason('secret "s" not found') == "CreateContainerConfigError"
    ns.apply(core_object("Secret", "s", stringData={"k": "a b"}))
    url = f"a b@{ns.ready()['status']['podIP']}/fast"
    assert until(ns.logs) == url + "\n"
    assert ns.sh("echo $URL $KUBERNETES_SERVICE_HOST $LD_LIBRARY_PATH") == f"{url} 10.96.0.1 /nowhere"


def test_thousands_of_variables_reach_the_process(ns):
    many = core_object("ConfigMap", "c", data={f"V{n}": "x" for n in range(4000)})
    ns.start(many, pod(sh("env | grep -c ^V[0-9]; sleep 600", envFrom=[{"configMapRef": {"name": "c"}}])))
    assert until(ns.logs) == "4000\n"
