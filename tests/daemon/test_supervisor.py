"""A task that fails is tried again, less and less often, and holds up no other."""

import threading
import time

import pytest

from nodeprobe.daemon import supervisor
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.worker import Worker


class Bench:
    def __init__(self, monkeypatch):
        self.now, self.reports, self.inbox = 0.0, [], Inbox()
        monkeypatch.setattr(supervisor, "time", self)
        self.supervisor = supervisor.Supervisor(self.inbox)
        self.worker = Worker("test", self.supervisor.failed)

    def monotonic(self):
        return self.now

    def run(self, until):
        while self.now < until:
            wake = until
            for _ in range(2):  # a retry, and then its outcome
                assert self.worker.wait(30)
                self.inbox.serve(time.monotonic())
                wake = self.supervisor.step(self.now, lambda part, _: self.reports.append(part))
            assert wake > self.now, "it would spin"
            self.now = min(wake, until)


@pytest.fixture
def bench(monkeypatch):
    return Bench(monkeypatch)


def test_a_task_that_always_fails_neither_spins_nor_floods(bench):
    tries, others = [], []
    bench.worker.submit(lambda: [tries.append(bench.now), 1 / 0], "writer")
    bench.worker.submit(lambda: others.append(1))
    bench.run(until=250)
    assert tries == [0, 1, 3, 7, 15, 31, 63, 123, 183, 243]
    assert (bench.reports, others) == (["writer"], [1])
    assert "own writer failed (ZeroDivisionError" in bench.supervisor.problems[0]


def test_a_retry_never_undoes_a_later_task_and_the_problem_ends(bench):
    written = []
    bench.worker.submit(lambda: [written.append("old"), 1 / 0], "writer")
    bench.run(until=0.5)
    bench.worker.submit(lambda: written.append("new"), "writer")
    bench.run(until=200)
    assert (written, bench.supervisor.problems) == (["old", "new"], [])


def test_with_no_thread_a_task_runs_inline_or_waits_for_one(bench, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    done, reader = [], Worker("reader", bench.supervisor.failed, may_run_inline=False)
    with monkeypatch.context() as limited:
        limited.setattr(threading.Thread, "start", refuse)
        assert bench.worker.submit(lambda: done.append("write")) is None
        assert reader.submit(lambda: done.append("read"), "source")
        bench.run(until=10)
        assert done == ["write"]
        assert "limit on processes" in bench.supervisor.problems[0]
    bench.run(until=20)
    assert reader.wait(30)
    assert done == ["write", "read"]
