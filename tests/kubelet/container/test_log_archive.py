from covey.kubelet.container import log_archive
from covey.kubelet.container.log_archive import LogArchive, Run, runs_in
from covey.kubelet.container.log_file import LogFile, timed_lines


def run(number):
    return Run("default", "web-0", "uid", "app", number)


def written(path, *chunks, **options):
    file = LogFile(path, **options)
    for chunk in (*chunks, b""):
        file.write(chunk, 10**18)
    return file


def texts(entries):
    return [text for _, text in timed_lines(entries)]


def test_a_long_line_and_an_unfinished_one_are_read_whole(tmp_path):
    entries, cut = written(tmp_path / "0.log", b"a\n", b"x" * 20_000, b"y\n\nend").read_end(1 << 20)
    assert (texts(entries), cut) == ([b"a", b"x" * 20_000 + b"y", b"", b"end"], False)


def test_a_log_is_cut_only_once_rotation_has_dropped_a_file(tmp_path):
    file = written(tmp_path / "0.log", b"1\n", b"2\n", b"3\n", rotate_at=80)
    entries, cut = file.read_end(1000)
    assert (texts(entries), cut) == ([b"1", b"2", b"3"], False)
    file.write(b"4\n", 0)
    entries, cut = LogFile(file.path).read_end(1000)
    assert (texts(entries), cut) == ([b"3", b"4"], True)
    assert [found for found, _ in runs_in(tmp_path.parent / "absent", "", "", "")] == []
    file.remove()
    assert not list(tmp_path.iterdir())


def test_the_archive_keeps_the_last_whole_lines_of_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(log_archive, "MAX_RUN_BYTES", 100)
    archive = LogArchive(tmp_path / "archive")
    archive.add(run(0), written(tmp_path / "0.log", b"1\n2\n3\n"))
    archive.add(run(1), written(tmp_path / "1.log", b"1\n2\n"))
    archive.add(run(2), written(tmp_path / "2.log"))
    kept = [(log.run, texts(log.entries), log.cut) for log in archive.read_all()]
    assert kept == [(run(0), [b"2", b"3"], True), (run(1), [b"1", b"2"], False)]


def test_the_oldest_logs_make_room_across_restarts_and_are_counted(tmp_path):
    source = written(tmp_path / "0.log", b"hello\n")
    for first in (0, 6):
        archive = LogArchive(tmp_path / "archive", max_total_bytes=3 * 4096)
        for number in range(first, first + 6):
            archive.add(run(number), source)
    assert [log.run.restart_count for log in archive.read_all()] == [9, 10, 11]
    assert archive.dropped() == 9
    assert (archive.find(run(1)), archive.find(run(11)).run) == (None, run(11))


def test_an_archive_that_cannot_be_written_raises_nothing(tmp_path, caplog):
    source = written(tmp_path / "0.log", b"hello\n")
    LogArchive(source.path / "archive").add(run(0), source)
    assert "cannot keep the log" in caplog.text
