"""Eight workers on four hosts, which are namespaces with disks and clocks of their own."""

import contextlib
import json
import os
import re

import pytest
from support import jobs, rounds
from support.cluster import Cluster, Host
from workers.folds import assert_same, generate, launcher, spool_of, twin_of


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        names = ["head", "node1", "node2", "node3"]
        hosts = [stack.enter_context(Host(name, clock_skew=1000 * number)) for number, name in enumerate(names)]
        yield Cluster(tmp_path, *hosts)


def two_on_each(mpi, hosts, *program):
    return mpi.command(2 * len(hosts), "-host", ",".join(f"{host.name}:2" for host in hosts), *program)


def fold(cluster, mpi, trace, hosts):
    return cluster.run([jobs.LOCKSTEP, "fold", trace, "--json", *launcher(two_on_each(mpi, hosts))])


def generate_on_each_disk(cluster):
    """Gives the trace's name on every host, where it is from outside, and its twin."""
    traces = [cluster.disk(host) / "job.db" for host in cluster.hosts]
    for number, (host, trace) in enumerate(zip(cluster.hosts, traces)):
        generate(trace, 128, 1000, f"first={32 * number}", f"last={32 * number + 31}", f"host={host.name}", "fault=70")
    return cluster.local / "job.db", traces[0], twin_of(traces[0], [spool_of(trace) for trace in traces])


def leftovers(cluster):
    return [path for node in cluster.nodes for path in cluster.disk(node).iterdir()]


def test_each_host_reads_its_own_disk(mpi, cluster):
    name, trace, twin = generate_on_each_disk(cluster)
    # The writer is then the last worker but one.
    result = fold(cluster, mpi, name, cluster.hosts[::-1])
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["finished"], report["spools"], sum(report["files_by_worker"])) == (True, 4, 128)
    assert sorted(report["files_by_worker"]) == [0, *[16] * 6, 32]
    assert report["calls_checked_by_digest"] > 100_000
    assert_same(trace, twin)
    assert [each["suspects"] for each in jobs.alarms(trace)] == [[70]]
    assert leftovers(cluster) == []


def test_each_file_of_a_shared_folder_is_read_once(mpi, cluster, trace):
    generate(trace, 128, 1000, "fault=70")
    twin = twin_of(trace)
    result = fold(cluster, mpi, trace, cluster.hosts)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["spools"], sum(report["files_by_worker"])) == (1, 128)
    assert report["files_by_worker"].count(0) == 1
    assert_same(trace, twin)


@pytest.mark.slow
def test_hosts_without_a_worker_are_reported_and_can_follow(mpi, cluster):
    name, trace, twin = generate_on_each_disk(cluster)
    result = fold(cluster, mpi, name, cluster.nodes[:1])
    assert result.returncode == 2
    assert f"no worker sees {name}; start one on this host too" in result.stderr
    result = fold(cluster, mpi, name, cluster.hosts[:2])
    assert result.returncode == 2
    assert "no worker sees a spool file of ranks 64-127" in result.stderr
    result = fold(cluster, mpi, name, [cluster.head, *cluster.nodes[1:]])
    assert result.returncode == 0, result.stderr
    jobs.output_of(jobs.LOCKSTEP, "fold", twin)
    assert jobs.alarms(trace) == jobs.alarms(twin) != []
    assert leftovers(cluster) == []


def test_workers_complete_what_lockstep_run_saw_on_its_own_host(mpi, cluster):
    name = cluster.local / "job.db"
    cluster.record(name, two_on_each(mpi, cluster.hosts[:2], rounds.program(mpi), "wrong=3"))
    trace = cluster.disk(cluster.head) / "job.db"
    assert rounds.recorded(trace) == {0: 20, 1: 20}
    result = fold(cluster, mpi, name, cluster.hosts)
    assert result.returncode == 0, result.stderr
    assert rounds.recorded(trace) == dict.fromkeys(range(4), 20)
    assert rounds.verdicts(trace) == [("dtype_mismatch", [3], 7)]
    assert leftovers(cluster) == []


@pytest.mark.slow
@pytest.mark.parametrize("mpi", [mpi for mpi in jobs.MPIS if mpi.name == "mpich"], ids=lambda mpi: mpi.name)
def test_the_slurm_script_of_the_manual(mpi, cluster, tmp_path):
    """This `srun` starts one rank on each host. The job's wait at its gate stands for a long run."""
    (script,) = re.findall(r"^```bash\n(.*?)^```$", (jobs.ROOT / "docs/parallel-fold.md").read_text(), re.S | re.M)
    hosts = ",".join(host.name for host in cluster.hosts)
    programs = {
        "job.sh": script.replace("/tmp/", f"{cluster.local}/"),
        "srun": f'#!/bin/sh\nwhile [ "${{1#-}}" != "$1" ]; do shift; done\nexec {mpi.mpirun} -n 4 -host {hosts} "$@"\n',
        "app": f"#!/bin/sh\nexec {rounds.program(mpi)} wrong=3 gate={tmp_path}/gate\n",
        "sleep": f"#!/bin/sh\ncd {tmp_path}\n[ -e slept ] && touch gate\n"
        "until [ -e gate.reached ]; do /bin/sleep 0.1; done\ntouch slept\n",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": 7, "SLURM_JOB_NUM_NODES": 4, "SCRATCH": tmp_path}
    path = f"{tmp_path}:{jobs.LOCKSTEP.parent}:{os.environ['PATH']}"
    result = cluster.run(["./job.sh"], env={**slurm, "PATH": path})
    assert result.returncode == 0, result.stderr
    assert "lockstep: " not in result.stderr.replace("lockstep: recording", "")
    assert rounds.recorded(tmp_path / "job-7.db") == dict.fromkeys(range(4), 20)
    assert rounds.verdicts(tmp_path / "job-7.db") == [("dtype_mismatch", [3], 7)]
    assert leftovers(cluster) == []
