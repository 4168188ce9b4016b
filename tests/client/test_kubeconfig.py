import base64
import json
from pathlib import Path

import pytest

from covey.api.errors import CoveyError
from covey.client.headers import retry_after, warning_texts
from covey.client.kubeconfig import in_cluster, load_kubeconfig
from covey.client.proxy_env import proxy_for

CONFIG = """
current-context: dev
contexts:
- {name: dev, context: {cluster: dev, user: me, namespace: team}}
- {name: prod, context: {cluster: prod, user: robot}}
clusters:
- {name: dev, cluster: {server: "https://dev.invalid:6443/", certificate-authority: ca.crt}}
- {name: prod, cluster: {server: "prod.invalid/prefix", insecure-skip-tls-verify: true}}
users:
- {name: me, user: {tokenFile: token, as: other, as-groups: [a, b]}}
- {name: robot, user: {exec: {apiVersion: v, command: ./login, args: [now]}}}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "ca.crt").write_text("authority")
    (tmp_path / "config").write_text(CONFIG)
    return tmp_path / "config"


def test_the_current_context_with_paths_relative_to_the_file(path):
    connection = load_kubeconfig(path)
    assert (connection.server, connection.namespace) == ("https://dev.invalid:6443", "team")
    assert (connection.ca, connection.token, connection.verify) == (b"authority", path.parent / "token", True)
    assert [value for _, value in connection.headers] == ["other", "a", "b"]


def test_another_context(path):
    connection = load_kubeconfig(path, "prod")
    assert (connection.server, connection.namespace) == ("https://prod.invalid/prefix", "default")
    assert (connection.verify, connection.plugin.argv) == (False, (str(path.parent / "login"), "now"))


def test_in_a_list_of_files_the_first_to_define_a_name_wins(path, tmp_path, monkeypatch):
    first = tmp_path / "first"
    first.write_text(json.dumps({"users": [{"name": "me", "user": {"token": "hush"}}]}))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent::{first}:{path}")
    connection = load_kubeconfig(None)
    assert (connection.token, connection.namespace) == (b"hush", "team")
    assert "hush" not in repr(connection)


def test_a_pods_service_account(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(CoveyError, match="give --kubeconfig"):
        load_kubeconfig(None)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    with pytest.raises(CoveyError, match="no usable service account"):
        in_cluster(tmp_path)
    for name in ("token", "namespace", "ca.crt"):
        (tmp_path / name).write_text(name)
    connection = in_cluster(tmp_path)
    assert (connection.server, connection.token) == ("https://[::1]:443", tmp_path / "token")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("current-context: dev", "", "no current-context"),
        ("current-context: dev", "current-context: qa", r'no context "qa" \(it has dev, prod\)'),
        ("user: me", "user: you", 'no user "you"'),
        ("ca.crt", "gone.crt", "No such file.*gone.crt"),
        ("certificate-authority: ca.crt", "certificate-authority-data: '%'", "is not base64"),
        ("https://dev.invalid:6443", "ftp://dev.invalid", "not an http or https URL"),
        ("dev.invalid", "dev..invalid", "no valid host name"),
        ("6443", "port", "Port could not be cast"),
        ("tokenFile: token", f"client-key-data: {base64.b64encode(b'k').decode()}", "given together"),
        ("tokenFile: token", "auth-provider: {name: oidc}", "use an exec plugin"),
        ("tokenFile: token", "token: [1]", "wrong type"),
        ("users:", "users: 'unclosed", r"not YAML \(line \d+\)$"),
        (CONFIG, "[]\n# a list", "no current-context"),
        (CONFIG, "words", "not a mapping"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_named_with_its_cause(path, old, new, cause):
    path.write_text(CONFIG.replace(old, new))
    with pytest.raises(CoveyError, match=f"cannot use kubeconfig {path}: .*{cause}"):
        load_kubeconfig(Path(path))


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example", "", False),
        ("127.0.0.1", "", True),
        ("10.96.0.1", "other, 10.96.0.0/12", True),
        ("api.example", "example", True),
        ("api.example", ".example", True),
        ("api.badexample", "example", False),
        ("api.example:6443", "api.example:443", False),
        ("api.example", "*", True),
    ],
)
def test_proxy_settings(host, no_proxy, direct):
    proxy = proxy_for(f"https://{host}", {"https_proxy": "proxy.example:3128", "NO_PROXY": no_proxy})
    assert proxy == (None if direct else "http://proxy.example:3128")


def test_headers():
    values = [r'299 - "unknown field \"a,b\"", 299 - "two"', '110 cache "stale"', "junk"]
    assert warning_texts(values) == ['unknown field "a,b"', "two"]
    delays = [retry_after({"Retry-After": value}) for value in ("2", "9" * 400, "-1", "soon")]
    assert delays == [2, 60, None, None]
