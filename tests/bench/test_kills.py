from bench.kills import History, kill_repeatedly


async def test_kills_lose_no_acknowledged_write(tmp_path):
    history = await kill_repeatedly(tmp_path / "cluster", kills=2, seed=1)
    assert history.acknowledged >= 2
    assert history.lost == 0


def test_only_an_unanswered_write_may_be_missing():
    history = History({"unanswered": ["1", "2"], "stale": ["2"], "gone": ["1"], "back": [None]})
    history.compare({"unanswered": "1", "stale": "1", "back": "1"})
    assert history.lost == 3
