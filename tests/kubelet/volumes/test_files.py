import pytest

from covey.kubelet.pod.inputs import ConfigError
from covey.kubelet.volumes.files import projected_files, resolv_conf, search_domains
from tests.kubelet.inputs import inputs, pod


@pytest.mark.parametrize("key", ["../x", "/x", "a/../../x", "..data", ".", "a\0"])
def test_no_key_leaves_its_volume(key):
    with pytest.raises(ConfigError, match="not a path inside"):
        projected_files(inputs(config={key: ""}), {"configMap": {"name": "c"}}, str)


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (
            {
                "dnsConfig": {
                    "searches": ["x"],
                    "options": [{"name": "ndots", "value": "1"}, {"name": "edns0"}],
                }
            },
            "search n.svc.cluster.local svc.cluster.local cluster.local x|"
            "nameserver 10.96.0.10|options ndots:1 edns0",
        ),
        ({"dnsPolicy": "Default"}, "nameserver 10.96.0.10"),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.0.0.1"]}}, "nameserver 10.0.0.1"),
    ],
)
def test_resolv_conf(spec, text):
    assert resolv_conf(pod(**spec)).splitlines() == text.split("|")


@pytest.mark.parametrize(
    ("policy", "searches"),
    [
        ("ClusterFirst", ["search n.svc.cluster.local svc.cluster.local cluster.local a.test b.test"]),
        ("Default", ["search a.test b.test"]),
        ("None", []),
    ],
)
def test_the_hosts_last_search_line_is_appended(policy, searches):
    host = search_domains("search old.test\nnameserver 10.0.0.1\nsearch a.test. . b.test\n")
    lines = resolv_conf(pod(dnsPolicy=policy), host).splitlines()
    assert [line for line in lines if line.startswith("search")] == searches
