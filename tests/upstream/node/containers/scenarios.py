"""Pods that start or end in a particular way, most of them because they are misconfigured."""

import os
import platform

from tests.upstream.node.containers.generated import HOST, container, pod

#: Annotates a pod whose status cannot show that it is stuck, with the reason of the event that does.
STUCK = "stuck"
_UP = "touch /tmp/up; sleep 600 & wait"
_SERVE = f"trap 'exit 7' TERM; mkdir /tmp/dir; echo >/tmp/dir/index.html; httpd -p 8000 -h /tmp; {_UP}"
_PATIENT = {"periodSeconds": 1, "timeoutSeconds": 60}
#: Stops the container once it has set up its handlers.
_STOP = {
    "livenessProbe": {"exec": {"command": ["test", "!", "-e", "/tmp/up"]}, "failureThreshold": 1, **_PATIENT}
}
_X86_64_CALLS = (
    "ptrace:101 mlock:149 mbind:237 get_mempolicy:239 add_key:248 keyctl:250 "
    "ioprio_get:252 unshare:272 move_pages:279 perf_event_open:298 name_to_handle_at:303 setns:308 "
    "process_vm_readv:310 kcmp:312 memfd_create:319 bpf:321 userfaultfd:323 membarrier:324 statx:332 "
    "io_uring_setup:425 pidfd_open:434 clone3:435 openat2:437 pidfd_getfd:438 faccessat2:439 "
)
_EMPTY = {"name": "v", "emptyDir": {}}
_CONFIG = {"name": "v", "configMap": {"name": "data"}}


def _sh(script, **fields):
    return container(command=["sh", "-c", script], **fields)


def _exec(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def _at(path, **fields):
    return [{"name": "v", "mountPath": path, **fields}]


def _stuck(reason, made):
    return {**made, "metadata": {**made["metadata"], "annotations": {STUCK: reason}}}


def _commands():
    for name in ("absent", "/bin/absent", "/etc/passwd", "/tmp", "no-interpreter", "no-format"):
        yield pod(f"run-{name.strip('/').replace('/', '-')}", container(command=[name]))
    yield pod("run-root-only", container(user="named", command=["root-only"]))
    yield pod("args", container(args=["echo", "$(A)", "$$(A)", "$(B)"], env=[{"name": "A", "value": "1"}]))
    yield pod("exit-code", _sh("echo -n no newline; exit 42"))
    yield pod("kills-itself", _sh("kill -9 $$$$; kill $$$$; echo alive"))
    yield pod("killed", _sh("kill -9 $$$$"), shareProcessNamespace=True)
    yield pod("leaves-a-child", _sh("sleep 600 & echo left"))
    yield pod(
        "terminal",
        _sh("tty; echo $TERM; stat -Lc '%n %F %a %u:%g' /dev/console $(tty)", tty=True, stdin=True),
    )
    yield pod("message", _sh("echo why >/dev/termination-log; exit 1", user="named"))
    fallback = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    yield pod("message-from-log", _sh("echo last words; exit 1", **fallback))
    small = {"limits": {"memory": "32Mi"}}
    # containerd misses the kernel's notice if it comes just after the start, or just before the end.
    yield pod(
        "oom",
        _sh(
            "exec 2>/dev/null; sleep 4; dd if=/dev/zero of=/dev/null bs=99M count=1; sleep 3; exit 137",
            resources=small,
        ),
    )
    yield pod("init-fails", _sh("true"), initContainers=[_sh("exit 3", name="init")])
    yield pod("cwd-is-a-file", _sh("pwd", workingDir="/etc/passwd"))
    yield pod("cwd-is-closed", _sh("pwd", workingDir="/home/app", user="unknown"))
    yield pod(
        "cwd-in-volume",
        _sh("stat -c '%a %u:%g' .", workingDir="/v/w", volumeMounts=_at("/v")),
        volumes=[_EMPTY],
    )


def _users():
    for user in ("root", "named", "numeric"):
        yield pod(f"non-root-{user}", _sh("id", user=user), securityContext={"runAsNonRoot": True})
    yield pod("no-such-user", _sh("id", user="missing"))
    yield pod("only-a-group", _sh("id", user="named", securityContext={"runAsGroup": 7}))
    yield pod("large-user", _sh("id"), securityContext={"runAsUser": 1_000_140_000})
    yield pod("large-group", _sh("id"), securityContext={"fsGroup": 1_000_140_000})
    for name in ("CAP_NET_ADMIN", "net_admin", "NO_SUCH"):
        security = {"capabilities": {"add": [name]}}
        made = _sh("grep CapEff /proc/self/status", securityContext=security)
        yield pod(f"add-{name.lower().replace('_', '-')}", made)
    yield pod("privileged", container(securityContext={"privileged": True}))
    yield pod("pod-limits", container(), resources={"limits": {"cpu": "500m", "memory": "128Mi"}})
    yield from _system_calls()
    unsafe, bad = ("net.core.somaxconn", "1024"), ("net.ipv4.tcp_syncookies", "many")
    for name, (key, value) in {"unsafe-sysctl": unsafe, "bad-sysctl": bad}.items():
        made = pod(name, _sh("true"), securityContext={"sysctls": [{"name": key, "value": value}]})
        yield _stuck("FailedCreatePodSandBox", made) if name == "bad-sysctl" else made


def _system_calls():
    """The machine's own Python makes each call with arguments that the kernel refuses."""
    paths = {"usr": "/usr", "lib": "/lib", "lib64": "/lib64"}
    if platform.machine() != "x86_64" or not all(map(os.path.exists, (*paths.values(), "/usr/bin/python3"))):
        return
    script = f"""if 1:
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        print("## call")
        for name, number in (call.split(":") for call in "{_X86_64_CALLS}".split()):
            failed = libc.syscall(*map(ctypes.c_long, (int(number), *[-1] * 6))) < 0
            print(name, errno.errorcode[ctypes.get_errno()] if failed else "ok", sep="|")
    """
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, path in paths.items()]
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
    for profile in ("RuntimeDefault", "Unconfined"):
        made = container(user="named", command=["/usr/bin/python3", "-ISc", script], volumeMounts=mounts)
        security = {"seccompProfile": {"type": profile}}
        yield pod(f"calls-{profile.lower()}", made, volumes=volumes, securityContext=security)


def _volumes():
    sources = {
        "no-config-map": {"configMap": {"name": "absent"}},
        "no-key": {"secret": {"secretName": "data", "items": [{"key": "z", "path": "z"}]}},
        "no-host-path": {"hostPath": {"path": f"{HOST}/absent", "type": "Directory"}},
        "no-parent": {"hostPath": {"path": f"{HOST}/absent/file", "type": "FileOrCreate"}},
    }
    for name, source in sources.items():
        made = pod(name, _sh("true", volumeMounts=_at("/v")), volumes=[{"name": "v", **source}])
        yield _stuck("FailedMount", made)
    optional = {"name": "v", "configMap": {"name": "absent", "optional": True}}
    yield pod("optional", _sh("ls /v", volumeMounts=_at("/v")), volumes=[optional])
    for name, mounts in {
        "directory-on-file": _at("/etc/passwd"),
        "file-on-directory": _at("/tmp", subPath="a"),
        "file-on-hosts": _at("/etc/hosts", subPath="a"),
        "absent-sub-path": _at("/v", subPath="z"),
        "file-in-config-map": _at("/v") + _at("/v/new", subPath="a"),
        "file-on-key": _at("/v") + _at("/v/b", subPath="a"),
        "relative": _at("v"),
        "in-proc": _at("/proc/v"),
    }.items():
        script = "stat -c '%n %F %a' /v /v/*; head -n1 /etc/hosts /v/*"
        yield pod(name, _sh(f"exec 2>/dev/null; {script}; true", volumeMounts=mounts), volumes=[_CONFIG])
    inner = [*_at("/v", readOnly=True), {"name": "c", "mountPath": "/v/c"}]
    yield pod("in-read-only", _sh("true", volumeMounts=inner), volumes=[_EMPTY, {**_CONFIG, "name": "c"}])
    shm = {"name": "v", "emptyDir": {"medium": "Memory", "sizeLimit": "128Mi"}}
    fill = "dd if=/dev/zero of=/dev/shm/f bs=1M count=70 2>/dev/null; stat -c %s /dev/shm/f"
    yield pod("fills-shm", _sh(fill))
    yield pod("larger-shm", _sh(fill, volumeMounts=_at("/dev/shm")), volumes=[shm])
    claim = {"name": "v", "persistentVolumeClaim": {"claimName": "read-only-claim", "readOnly": True}}
    yield pod("read-only-claim", _sh("true", volumeMounts=_at("/v", subPath="new")), volumes=[claim])
    yield pod("cwd-in-config-map", _sh("pwd", workingDir="/v/w", volumeMounts=_at("/v")), volumes=[_CONFIG])
    yield pod(
        "over-image-volume", _sh("ls /image /image/volume", volumeMounts=_at("/image")), volumes=[_EMPTY]
    )
    writer = _sh("echo kept >/dev/shm/f", name="init")
    yield pod("shm-outlives", _sh("cat /dev/shm/f"), initContainers=[writer])
    unset = _sh("true", volumeMounts=_at("/v", subPathExpr="$(UNSET)"))
    yield pod("unset-sub-path", unset, volumes=[_EMPTY])
    link = _sh("ln -s /etc /v/link", name="init", volumeMounts=_at("/v"))
    escape = _sh("true", volumeMounts=_at("/v", subPath="link"))
    yield pod("sub-path-link", escape, initContainers=[link], volumes=[_EMPTY])
    variable = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "data", "key": "z"}}}
    yield pod("no-variable", _sh("true", env=[variable]))


def _probes():
    """The startup probe has one try, once the server is up. After it passes, the liveness probe stops it."""
    for name, handler in {
        "http": {"httpGet": {"port": "web", "path": "dir/"}},
        "http-redirect": {"httpGet": {"port": 8000, "path": "/dir"}},
        "http-404": {"httpGet": {"port": 8000, "path": "/absent"}},
        "tcp": {"tcpSocket": {"port": 8000}},
        "tcp-closed": {"tcpSocket": {"port": 8001}},
        "grpc-closed": {"grpc": {"port": 8001}, "timeoutSeconds": 1},
        "exec-fails": _exec("exit 1"),
        "exec-absent": {"exec": {"command": ["absent"]}},
        "exec-slow": {**_exec("sleep 600"), "timeoutSeconds": 1},
    }.items():
        probe = {**_PATIENT, "initialDelaySeconds": 5, "failureThreshold": 1, **handler}
        ports = [{"name": "web", "containerPort": 8000}]
        made = pod(f"probe-{name}", _sh(_SERVE, ports=ports, startupProbe=probe, **_STOP))
        yield _stuck("Unhealthy", made) if name == "exec-absent" else made
    for name, handler in {
        "no-such-port": {"httpGet": {"port": "absent"}},
        "no-such-command": {"exec": {"command": ["absent"]}},
    }.items():
        probe = {**_PATIENT, "failureThreshold": 1, **handler}
        # It never exits by itself, since a probe that meets an exit may count as failed on either side.
        made = pod(f"liveness-{name}", _sh(f"trap 'exit 7' TERM; {_UP}", livenessProbe=probe))
        yield _stuck("Unhealthy", made)
    yield _stuck("Unhealthy", pod("unready", _sh(_UP, readinessProbe={**_exec("exit 1"), **_PATIENT})))


def _hooks():
    for name, hook in {
        "fails": _exec("exit 1"),
        "absent": {"exec": {"command": ["absent"]}},
        "closed": {"httpGet": {"port": 8001}},
    }.items():
        # Were it PID 1, the signal could come before or after it had set a handler.
        made = container(command=["sleep", "600"], lifecycle={"postStart": hook})
        yield pod(f"post-start-{name}", made, shareProcessNamespace=True)
    for name, hook in {
        "runs": _exec("echo hook >/proc/1/fd/1"),
        "fails": _exec("exit 1"),
        "http-404": {"httpGet": {"port": 8000, "path": "/absent"}},
        "sleeps": {"sleep": {"seconds": 1}},
        "tcp": {"tcpSocket": {"port": 8000}},
    }.items():
        yield pod(f"pre-stop-{name}", _sh(_SERVE, lifecycle={"preStop": hook}, **_STOP))
    for name, script in {
        "ignores": f"trap '' TERM; {_UP}",
        "no-handler": "touch /tmp/up; exec sleep 600",
    }.items():
        yield pod(f"stop-{name}", _sh(script, **_STOP), terminationGracePeriodSeconds=2)
    for user in ("root", "named"):  # what `exec` starts, as a hook sees it
        hook = {"postStart": _exec("observe process >/tmp/part; mv /tmp/part /tmp/seen")}
        script = "until test -e /tmp/seen; do sleep 0.1; done; cat /tmp/seen; sleep 3"
        yield pod(f"hook-as-{user}", _sh(script, user=user, lifecycle=hook))


def scenarios():
    return [*_probes(), *_hooks(), *_commands(), *_users(), *_volumes()]
