"""What Helm 3 and 4 render from the chart in deploy/, and through the post-renderer. No cluster is needed."""

import os
import pty
import shutil
import subprocess
from contextlib import suppress

import pytest

from covey.api.manifest.parse import parse_manifests
from covey.api.objects import dig, name_of
from tests.support.command import covey
from tests.support.programs import ROOT, program
from tests.upstream.helm import CHART, Helm

DEPLOY = ROOT / "deploy"


@pytest.fixture(scope="module", params=[3, 4])
def helm(request, tmp_path_factory):
    return Helm(request.param, tmp_path_factory.mktemp("helm"))


def objects(done):
    documents = parse_manifests(done.stdout.encode(), "output")
    return {f"{each.obj['kind']}/{name_of(each.obj)}": each.obj for each in documents}


def test_the_chart_and_the_kustomization_hold_the_same_objects(helm):
    argv = [program("kubectl"), "kustomize", DEPLOY]
    kustomized = objects(subprocess.run(argv, env=helm.env, capture_output=True, text=True, check=True))
    del kustomized["Namespace/covey-system"]
    assert objects(helm("template", DEPLOY, "-n=covey-system")) == kustomized
    helm("lint", "--strict", DEPLOY)


def test_the_chart_follows_the_releases_namespace(helm):
    usual, moved = (helm("template", DEPLOY, f"-n={name}").stdout for name in ("covey-system", "elsewhere"))
    assert moved == usual.replace("covey-system", "elsewhere")


def test_values(helm):
    values = (
        "image.repository=example.com/covey,image.tag=v1,imagePullSecrets[0].name=login,proxy.enabled=false,"
        "operator.only=burst,operator.resources.limits.memory=1Gi,operator.resources.requests.cpu=1,"
        "operator.nodeSelector.pool=system,operator.tolerations[0].operator=Exists"
    )
    found = objects(helm("template", DEPLOY, f"--set={values}"))
    assert set(map(name_of, found.values())) == {"covey-operator", "covey-election", "covey-burst"}
    pod = dig(found["Deployment/covey-operator"], "spec", "template", "spec")
    (container,) = pod["containers"]
    assert (container["image"], container["args"][-1]) == ("example.com/covey:v1", "--only=burst")
    assert container["resources"] == {"limits": {"memory": "1Gi"}, "requests": {"cpu": 1, "memory": "300Mi"}}
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "system"}
    assert (pod["imagePullSecrets"], pod["tolerations"]) == ([{"name": "login"}], [{"operator": "Exists"}])

    found = objects(helm("template", DEPLOY, "--set=operator.enabled=false"))
    assert set(map(name_of, found.values())) == {"covey-proxy"}


@pytest.mark.parametrize(
    ("value", "named"), [("operator.only=lws", "only"), ("proxy.enable=false", "enable")]
)
def test_a_wrong_value_is_refused(helm, value, named):
    assert named in helm("template", DEPLOY, f"--set={value}", code=1).stderr


def test_the_post_renderer_is_export(helm):
    exported = covey("export", "-f", "-", input=helm("template", CHART).stdout)
    assert objects(helm("template", CHART, "--post-renderer", "covey")) == objects(exported)
    assert "schedulingGates" in exported.stdout


def test_a_hook_with_a_generated_name_passes_through(helm, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    hook = (
        "{apiVersion: v1, kind: Secret, metadata: {generateName: once-, annotations: {helm.sh/hook: test}}}"
    )
    (chart / "templates/hook.yaml").write_text(f"# flow style\n{hook}\n")
    assert "generateName: once-" in helm("template", chart, "--post-renderer=covey").stdout


def on_a_terminal(helm, *args):
    """Helm's exit code, and all that the user sees."""
    master, slave = pty.openpty()
    argv = [program("setsid"), "--ctty", "--wait", helm.program, *args]
    with subprocess.Popen(argv, env=helm.env, stdin=slave, stdout=slave, stderr=slave) as process:
        os.close(slave)
        shown = b""
        with suppress(OSError), open(master, "rb", buffering=0) as terminal:  # EIO ends the output
            while chunk := terminal.read(4096):
                shown += chunk
    return process.returncode, shown.decode()


def test_the_post_renderers_warnings_and_errors_reach_the_terminal(helm):
    code, shown = on_a_terminal(helm, "template", CHART, "--post-renderer=covey")
    assert (code, shown.count("needs `covey operator`"), shown.count("needs `covey proxy`")) == (0, 1, 1)
    code, shown = on_a_terminal(helm, "template", CHART, "--post-renderer=covey", "--set=burst=most")
    assert (code, shown.count('[covey/burst]: Invalid value: "most"')) == (1, 1), shown
