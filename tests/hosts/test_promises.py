"""The four promises for network file systems in docs/clusters.md, each for many ranks on two hosts.

A third host reads what the file server has. Time is the copier's sleep (server_link.h), so load changes no outcome.
"""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from hosts.trials import Trials
from support import jobs
from support.file_systems import stand_in
from support.waiting import wait_until

TRIALS = 200 if jobs.FULL else 8
LOST_TOGETHER = "lost together with the copier"


@pytest.fixture
def trials(cluster):
    with Trials(cluster.folder, cluster.local, TRIALS) as job:
        yield job


def fold(cluster, trials, *options):
    result = cluster.run([jobs.LOCKSTEP, "fold", *options, trials.trace])
    assert (result.returncode, result.stderr) == (0, "")


def counts(trace, is_capped=lambda rank: False):
    """How many calls, and how many messages, each rank is known to have made. No earlier call is missing."""
    calls = jobs.query(trace, "SELECT rank, max(seq) + 1, count(*) FROM calls GROUP BY rank")
    messages = jobs.query(trace, "SELECT rank, max(tag) + 1 FROM messages GROUP BY rank")
    assert [row for row in calls if row[1] != row[2] and not is_capped(row[0])] == []
    return {rank: end for rank, end, _ in calls}, dict(messages)


def gaps(trace):
    return " ".join(
        finding["message"] for finding in jobs.check(trace)["findings"] if finding["kind"] == "coverage_gap"
    )


def expect_everything(trials):
    calls, messages = counts(trials.trace)
    for trial in trials.started:
        # The last may have been recorded, and not yet counted.
        assert calls[trial.rank] - trial.link.calls in (0, 1), trial.rank
        assert messages.get(trial.rank, 0) - trial.link.messages in (0, 1), trial.rank
    assert jobs.query(trials.trace, "SELECT DISTINCT ending FROM processes") == [("killed",)]
    assert LOST_TOGETHER not in gaps(trials.trace)
    assert not trials.spool.exists()


def test_sigkill_of_a_rank_loses_nothing(cluster, trials):
    for batch in trials.batches(lambda rank: "killed", cluster.nodes):
        for trial in batch:
            trial.wait_for_end()
            assert trial.process.returncode == -signal.SIGKILL
    fold(cluster, trials)
    expect_everything(trials)


def test_a_hung_ranks_last_call_is_visible_elsewhere_within_a_second(cluster, trials):
    for batch in trials.batches(lambda rank: "hangs", cluster.nodes):
        for trial in batch:
            wait_until(lambda link=trial.link: link.broken)
            trial.process.kill()
    fold(cluster, trials)
    open_calls = jobs.query(trials.trace, "SELECT rank, seq + 1 FROM calls WHERE exit_ns IS NULL ORDER BY rank")
    assert open_calls == [(trial.rank, trial.link.calls) for trial in trials.started]
    assert jobs.query(trials.trace, "SELECT DISTINCT ending FROM processes") == [("running",)]


def test_the_loss_of_a_host_loses_at_most_a_second(cluster, trials):
    def is_capped(rank):
        return rank % 3 == 0

    for batch in trials.batches(lambda rank: "laps" if is_capped(rank) else "works", cluster.nodes):
        for trial in batch:
            wait_until(lambda link=trial.link: link.broken)
            trial.kill_copier()
            trial.process.kill()
    fold(cluster, trials, "--ended")
    calls, messages = counts(trials.trace, is_capped)
    for trial in trials.started:
        assert trial.link.promised_calls <= calls[trial.rank] <= trial.link.calls, trial.rank
        # The latest 512 may have been on their way. Odd ranks keep all messages.
        assert trial.rank % 2 == 0 or messages.get(trial.rank, 0) >= trial.link.promised_messages - 512, trial.rank
    assert LOST_TOGETHER in gaps(trials.trace)
    assert not trials.spool.exists()


def relay_memories(process="[0-9]*"):
    """The inodes of the memories that processes have mapped or open, with the size of each mapping."""
    found = {}
    for folder in Path("/proc").glob(str(process)):
        with contextlib.suppress(OSError):
            for link in (folder / "fd").iterdir():
                if "lockstep-spool" in os.readlink(link):
                    found.setdefault(link.stat().st_ino, 0)
        with contextlib.suppress(OSError):
            for line in (folder / "maps").read_text(errors="replace").splitlines():
                if line.endswith("/memfd:lockstep-spool (deleted)"):
                    start, end = (int(address, 16) for address in line.split()[0].split("-"))
                    found[int(line.split()[4])] = end - start
    return found


def test_nothing_is_left_in_a_hosts_memory(cluster, trials):
    memories = {}
    for batch in trials.batches(lambda rank: "obeys", cluster.nodes):
        for trial in batch:
            wait_until(lambda link=trial.link: link.calls)
            ((inode, size),) = relay_memories(trial.process.pid).items()
            assert inode in relay_memories(trial.copier())
            memories[inode] = size
            if trial.rank % 3 == 0:
                trial.kill_copier()
            if trial.rank % 2 == 0:
                trial.process.kill()
            else:
                # It exits, and leaves a forked child running.
                print(file=trial.process.stdin, flush=True)
            trial.wait_for_end()
    assert len(memories) == TRIALS
    assert max(memories.values()) < 2.25 * 2**20
    wait_until(lambda: not memories.keys() & relay_memories().keys())
    for node in cluster.nodes:
        named = cluster.run(["sh", "-c", "ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm"], host=node)
        assert (named.returncode, named.stdout) == (0, "")


def test_a_rank_that_outruns_its_copier_loses_nothing(cluster):
    with Trials(cluster.folder, cluster.local, 1) as trials:
        trials.gate.unlink()
        trial = trials.start(0, "outruns", cluster.nodes[0])
        assert trial.process.wait(jobs.PATIENCE_S) == -signal.SIGKILL
        trials.gate.touch()
        trial.wait_for_end()
        fold(cluster, trials)
        expect_everything(trials)


@pytest.mark.parametrize("where", ["its own host", "another host"])
def test_a_fold_waits_for_the_copier_of_a_rank_that_has_been_killed(cluster, where):
    node = cluster.nodes[0]
    with Trials(cluster.folder, cluster.local, 1) as trials:
        trials.gate.unlink()
        trial = trials.start(0, "killed", node)
        trial.process.wait(jobs.PATIENCE_S)
        if where == "its own host":
            trials.trace = cluster.disk(node) / "job.db"
            trials.spool = cluster.disk(node) / "job.db.spool"
        host, options = (node, []) if where == "its own host" else (cluster.head, ["--ended"])
        environment = stand_in("ext4") | {"STAND_IN_STOP_AT_PAUSE": 1}
        folding = cluster.start([jobs.LOCKSTEP, "fold", *options, trials.trace], host=host, env=environment)
        try:
            assert os.WIFSTOPPED(os.waitpid(folding.pid, os.WUNTRACED)[1])
            trials.gate.touch()
            trial.wait_for_end()
        finally:
            folding.send_signal(signal.SIGCONT)
        assert jobs.finish(folding).returncode == 0
        expect_everything(trials)
