"""What `covey dev` takes for a save."""

import subprocess

import pytest

from covey.api.errors import CoveyError
from covey.ops.dev.planner import Identity, Watch, count_streaks, namespaces_of, parse_watch, possible_saves
from covey.ops.dev.scan import Scanner


@pytest.mark.parametrize("text", ["", "absent", "src=", "src=web", "=sts/web", "absent=sts/web"])
def test_a_bad_watch_is_refused(text):
    with pytest.raises(CoveyError, match="watch"):
        parse_watch(text, {"src"}.__contains__)


@pytest.mark.parametrize(
    ("builds", "again"),  # the files that changed during each build, after a save of s
    [
        ([""], ""),
        (["a"], "a"),
        (["o", "o"], "o"),
        (["o", "o", "o"], ""),
        (["o", "o", "oa"], "a"),
        ("sss", "s"),
    ],
)
def test_a_build_runs_again_for_whatever_may_be_a_save(builds, again):
    streaks = {}
    for changed in builds:
        streaks = count_streaks(streaks, set(changed))
    assert possible_saves(streaks, {"s"}) == set(again)


@pytest.mark.parametrize(("declared", "chosen"), [("", "d"), ("a", "a"), ("ad", "d"), ("ba", "ab")])
def test_a_watched_workload_is_where_the_manifests_put_it(declared, chosen):
    objects = {Identity("Service", "db", "x"), *(Identity("StatefulSet", "db", each) for each in declared)}
    assert namespaces_of(Identity("StatefulSet", "db", "d"), objects) == list(chosen)


@pytest.mark.parametrize("in_git", [True, False])
def test_what_git_ignores_is_ignored_unless_it_is_named(tmp_path, in_git):
    never = ["state/log", "src/__pycache__/a.pyc", "src/.a.py.swp", "app.yaml"]
    ignored, named = ["src/a.log", "out/a"], ["src/a.py", "gen/deep/a", "named.log", ".gitignore"]
    for name in (*never, *ignored, *named):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("*.log\nout/\ngen/\n")
    if in_git:
        subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    watches = [Watch(str(tmp_path / name)) for name in (".", "src", "gen", "named.log")]
    scan = Scanner([str(tmp_path / "app.yaml")], watches, tmp_path / "state").scan()
    assert set(scan.sources) == {str(tmp_path / name) for name in named + ([] if in_git else ignored)}
