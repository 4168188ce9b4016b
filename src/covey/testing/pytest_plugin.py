"""The `covey_cluster` fixture. pytest loads this for every suite, so it imports nothing until asked."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from covey.testing.cluster import Cluster

_FIXTURE_CLUSTER = pytest.StashKey[object]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "covey(**arguments): the covey.Cluster arguments of `covey_cluster`")


@pytest.fixture
def covey_cluster(request: pytest.FixtureRequest) -> Iterator["Cluster"]:
    """A fresh covey.Cluster. Set its arguments with @pytest.mark.covey(nodes=5, offline=True)."""
    from covey.testing.cluster import Cluster

    nearest_last = reversed(list(request.node.iter_markers("covey")))
    with Cluster(**{name: value for mark in nearest_last for name, value in mark.kwargs.items()}) as cluster:
        request.node.stash[_FIXTURE_CLUSTER] = cluster  # `funcargs` lacks what getfixturevalue() asked for
        yield cluster


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        report.sections += _failure_reports(
            [item.stash.get(_FIXTURE_CLUSTER, None), *getattr(item, "funcargs", {}).values()]
        )
    return report


def _failure_reports(fixtures: list[object]) -> list[tuple[str, str]]:
    """Report on every running Cluster among a test's fixtures, including the user's own fixtures."""
    if not any(
        kind.__module__ == "covey.testing.cluster" for value in fixtures for kind in type(value).__mro__
    ):
        return []
    from covey.testing.cluster import Cluster
    from covey.testing.failure_report import collect_failure_report

    sections = []
    for cluster in {id(value): value for value in fixtures if isinstance(value, Cluster)}.values():
        try:
            sections += cluster._client.call(collect_failure_report)
        except Exception as error:  # the test's own failure is the one to show
            sections.append(("covey", f"the cluster could not be examined: {error}"))
    return sections
