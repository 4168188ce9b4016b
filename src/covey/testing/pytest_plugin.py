"""covey's fixtures and options. pytest loads this for every suite, so it imports nothing until asked."""

import os
import re
import shutil
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from covey.testing.cluster import Cluster
    from covey.testing.inside import InsideNetwork

#: The clusters that a test's fixtures made or asked for, which `funcargs` may lack.
_FIXTURE_CLUSTERS = pytest.StashKey[list["Cluster"]]()
#: The report's sections for `with Cluster()` blocks that an exception has ended.
_BLOCK_SECTIONS = pytest.StashKey[list[tuple[str, str]]]()
#: The artifacts' directories of the test's current phase.
_DIRECTORIES = pytest.StashKey[list[Path]]()
#: The test that is running is the last. There are several when pytest runs inside pytest.
_running_tests: list[pytest.Item] = []
#: Present under --covey-inside, and None in xdist's controller, which stays outside.
_INSIDE: "pytest.StashKey[InsideNetwork | None]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "run the tests inside their clusters' network and DNS"
    parser.getgroup("covey").addoption("--covey-inside", action="store_true", help=text)
    parser.addini("covey_inside", text, type="bool", default=False)
    text = "save each failed test's timeline, logs and objects under DIR, not in pytest's temporary directory"
    parser.getgroup("covey").addoption("--covey-artifacts", metavar="DIR", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Go inside before a conftest.py can start a thread, which would stay outside."""
    options = early_config.known_args_namespace
    if options.covey_inside or early_config.getini("covey_inside"):
        from covey.testing.inside import gain_capabilities

        with _explaining_refusal():
            gain_capabilities()
        early_config.stash[_INSIDE] = None
        if not getattr(options, "numprocesses", None) or "PYTEST_XDIST_WORKER" in os.environ:
            _go_inside(early_config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """`-n` may turn out to start no workers, as under --pdb."""
    config = session.config
    if (
        _INSIDE in config.stash
        and not config.stash[_INSIDE]
        and not config.pluginmanager.has_plugin("dsession")
    ):
        _go_inside(config)


def _go_inside(config: pytest.Config) -> None:
    from tempfile import TemporaryDirectory

    from covey.testing.cluster import Cluster
    from covey.testing.inside import InsideNetwork

    scratch = TemporaryDirectory(prefix="covey-inside-")
    config.add_cleanup(scratch.cleanup)
    with _explaining_refusal():
        config.stash[_INSIDE] = Cluster._inside = InsideNetwork(Path(scratch.name))


@contextmanager
def _explaining_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        threaded = len(os.listdir("/proc/self/task")) > 1
        advice = (
            "another plugin has started a thread: turn it off with -p no:NAME"
            if threaded
            else "run `covey doctor`"
        )
        raise pytest.UsageError(f"--covey-inside cannot make its namespaces ({error}); {advice}") from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "covey(**arguments): the covey.Cluster arguments of covey's fixtures")


@pytest.fixture(scope="session")
def covey_arguments() -> dict[str, Any]:
    """The covey.Cluster arguments of all three cluster fixtures. Override it; a `covey` mark adds to it."""
    return {}


def _new_cluster(request: pytest.FixtureRequest, arguments: dict[str, Any]) -> "Cluster":
    from covey.testing.cluster import Cluster

    for mark in reversed(list(request.node.iter_markers("covey"))):
        arguments = arguments | dict(mark.kwargs)
    return Cluster(**arguments)


@pytest.fixture
def covey_cluster(request: pytest.FixtureRequest, covey_arguments: dict[str, Any]) -> Iterator["Cluster"]:
    """A fresh covey.Cluster. Set its arguments with @pytest.mark.covey(nodes=5, offline=True)."""
    with _new_cluster(request, covey_arguments) as cluster:
        request.node.stash.setdefault(_FIXTURE_CLUSTERS, []).append(cluster)
        yield cluster


@pytest.fixture(scope="module")
def covey_module_cluster(
    request: pytest.FixtureRequest, covey_arguments: dict[str, Any]
) -> Iterator["Cluster"]:
    """A covey.Cluster that a module's tests share. The module's `covey` mark sets its arguments."""
    with _new_cluster(request, covey_arguments) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def covey_session_cluster(
    request: pytest.FixtureRequest, covey_arguments: dict[str, Any]
) -> Iterator["Cluster"]:
    """A covey.Cluster that all tests share. `covey_arguments` sets its arguments."""
    with _new_cluster(request, covey_arguments) as cluster:
        yield cluster


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef: "pytest.FixtureDef[object]", request: pytest.FixtureRequest) -> None:
    clusters = _running_clusters(map(request.getfixturevalue, fixturedef.argnames))
    if clusters and _running_tests:
        _running_tests[-1].stash.setdefault(_FIXTURE_CLUSTERS, []).extend(clusters)
    if inside := request.config.stash.get(_INSIDE, None):
        inside.route_to([cluster.dir for cluster in clusters])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    _running_tests.append(item)
    try:
        return (yield)
    finally:
        _running_tests.pop()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if inside := item.config.stash.get(_INSIDE, None):
        inside.route_to([cluster.dir for cluster in _clusters_of(item)])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    sections, directories = item.stash.get(_BLOCK_SECTIONS, []), item.stash.setdefault(_DIRECTORIES, [])
    if report.failed:
        for cluster in _clusters_of(item):
            sections += _failure_sections(item, cluster)
        report.sections += sections
    else:  # the test expected the exception
        for directory in directories:
            shutil.rmtree(directory, ignore_errors=True)
    sections.clear()
    directories.clear()
    return report


def report_with_block(cluster: "Cluster", error: BaseException) -> bool:
    """Examines a cluster whose `with` block is failing. Returns False if no test is running."""
    if not _running_tests:
        return False
    item = _running_tests[-1]
    is_failure = isinstance(error, Exception | pytest.fail.Exception)
    if is_failure and not isinstance(error, pytest.xfail.Exception | pytest.exit.Exception):
        item.stash.setdefault(_BLOCK_SECTIONS, []).extend(_failure_sections(item, cluster))
    return True


def _failure_sections(item: pytest.Item, cluster: "Cluster") -> list[tuple[str, str]]:
    from covey.testing.artifacts import save_and_say_where

    where = save_and_say_where(cluster, lambda: _new_artifacts_directory(item), item.nodeid)
    return [*_failure_report(cluster), ("covey artifacts", where)]


def _new_artifacts_directory(item: pytest.Item) -> Path:
    """Its name suits any filesystem, and CI's uploads."""
    config = item.config
    if chosen := config.getoption("covey_artifacts"):
        parent = config.invocation_params.dir / os.path.expanduser(chosen)
    elif factory := getattr(config, "_tmp_path_factory", None):
        parent = factory.getbasetemp() / "covey-artifacts"
    else:
        raise OSError("pytest has no temporary directory: pass --covey-artifacts")
    parent.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", item.nodeid)[-150:].strip("-.") or "test"
    numbers = count(2)
    directory: Path = parent / name
    while True:
        try:
            directory.mkdir()
        except FileExistsError:
            directory = parent / f"{name}-{next(numbers)}"
        else:
            item.stash.setdefault(_DIRECTORIES, []).append(directory)
            return directory


def _clusters_of(item: pytest.Item) -> list["Cluster"]:
    """Every running Cluster among a test's fixtures, including the user's own fixtures."""
    return _running_clusters(
        [*item.stash.get(_FIXTURE_CLUSTERS, ()), *getattr(item, "funcargs", {}).values()]
    )


def _running_clusters(values: Iterable[object]) -> list["Cluster"]:
    if "covey.testing.cluster" not in sys.modules:
        return []
    from covey.testing.cluster import Cluster

    return list({id(each): each for each in values if isinstance(each, Cluster) and each._running}.values())


def _failure_report(cluster: "Cluster") -> list[tuple[str, str]]:
    from covey.testing.failure_report import collect_failure_report

    try:
        return cluster._client.call(collect_failure_report)
    except Exception as error:  # the test's own failure is the one to show
        return [("covey", f"the cluster could not be examined: {error}")]
