import pytest

from covey.api.resources import PODS
from covey.apiserver.admission.connect import connect_options


@pytest.mark.parametrize(
    ("query", "fields"), [({}, {}), ({"ports": ["80,443", "5432"]}, {"ports": [80, 443, 5432]})]
)
def test_admission_sees_the_ports_of_a_port_forward(query, fields):
    options = connect_options(PODS, "portforward", query, "")
    assert options == {"kind": "PodPortForwardOptions", "apiVersion": "v1", **fields}
