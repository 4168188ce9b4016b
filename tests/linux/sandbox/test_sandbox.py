import signal
import subprocess

from covey.linux.sandbox.sandbox import signal_group_of


def test_a_process_in_the_callers_group_is_signalled_alone():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        received = []
        before = signal.signal(signal.SIGURG, lambda number, _: received.append(number))
        try:
            signal_group_of(process.pid, signal.SIGURG)  # which other processes ignore, were it to stray
        finally:
            signal.signal(signal.SIGURG, before)
        assert received == []
        signal_group_of(process.pid, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL


def test_a_process_with_a_group_of_its_own_takes_its_children_along():
    argv = ["sh", "-c", "sleep 30 & echo started; wait"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"started\n"
        signal_group_of(process.pid, signal.SIGKILL)
        process.communicate(timeout=20)  # the pipe ends only once the child has gone too
    assert process.returncode == -signal.SIGKILL
