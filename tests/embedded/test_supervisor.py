import pytest

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.supervisor import _failure_message


@pytest.mark.parametrize(
    ("error", "beginning"),
    [
        (CoveyError("the store is too new"), "the store is too new"),
        (OSError("no veth"), "the cluster failed: no veth. "),
        (TimeoutError(), "the cluster failed: TimeoutError. "),
    ],
)
def test_a_failed_start_names_its_cause(tmp_path, error, beginning):
    nested = ExceptionGroup("outer", [ExceptionGroup("inner", [error])])
    assert _failure_message(nested, ClusterDirectory(tmp_path)).startswith(beginning)
