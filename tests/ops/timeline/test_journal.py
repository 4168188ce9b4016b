from covey.ops.timeline.journal import Journal, encode


def entry(time):
    return {"time": time, "type": "Ready"}


def test_it_stays_bounded_and_says_where_it_was_cut(tmp_path):
    journal = Journal(tmp_path, rotate_at=200)
    for time in range(100):
        journal.append([encode(entry(time))])
        first, *rest = read = journal.read()
        times = [each["time"] for each in (rest if first["type"] == "Cut" else read)]
        assert times == list(range(times[0], time + 1))
        assert (first["type"] == "Cut") == (times[0] > 0)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2 * 230
    assert first["type"] == "Cut"


def test_a_torn_line_costs_only_itself(tmp_path):
    journal = Journal(tmp_path)
    journal.append([encode(entry(2))])
    with (tmp_path / "timeline.jsonl").open("ab") as file:
        file.write(b'{"time": 3, "ty')
    journal.append([encode(entry(4)), encode(entry(1))])
    assert journal.read() == [entry(1), entry(2), entry(4)]


def test_a_removed_cluster_is_not_made_again(tmp_path):
    Journal(tmp_path / "cluster/history/v1").append([encode(entry(1))])
    assert not list(tmp_path.iterdir())
