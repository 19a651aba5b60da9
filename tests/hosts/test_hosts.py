"""Jobs whose ranks run on other hosts than their launcher."""

import shlex
import shutil
import sys

import pytest
from python_hooks.pythons import TORCH_LIMIT_S
from stacks import rows
from support import jobs, rounds
from support.waiting import wait_until

OPEN_MPI = [mpi for mpi in jobs.MPIS if mpi.name == "openmpi"]
ALL_ROUNDS = dict.fromkeys(range(4), 20)


def merged(cluster, hosts, trace):
    result = jobs.lockstep("merge", *(cluster.disk(host) / "job.db" for host in hosts), "-o", trace)
    assert result.returncode == 0, result.stderr
    return trace


def test_remote_ranks_are_recorded_on_one_timeline_despite_skewed_clocks(mpi, cluster, trace):
    result = cluster.record(trace, cluster.mpirun(mpi, rounds.program(mpi)))
    assert (result.returncode, result.stdout) == (0, rounds.output(4)), result.stderr
    assert rounds.recorded(trace) == ALL_ROUNDS
    assert jobs.alarms(trace) == []
    ((spread,),) = jobs.query(trace, "SELECT max(enter_ns) - min(enter_ns) FROM calls WHERE seq = 10")
    assert spread < 60e9


@pytest.mark.every_mpi
def test_options_reach_remote_ranks(mpi, cluster, trace):
    result = cluster.record(trace, cluster.mpirun(mpi, rounds.program(mpi), "wrong=3"), flags=["--guard"])
    assert result.returncode != 0
    assert "total" not in result.stdout
    assert rounds.verdicts(trace) == [("dtype_mismatch", [3], 7)]


def test_a_hung_remote_ranks_last_call_is_seen_as_on_nfs(mpi, cluster, trace):
    job = cluster.mpirun(mpi, rounds.program(mpi), "absent=3")
    flags = ["--hang-after", 2, "--on-hang", "kill"]
    result = cluster.record(trace, job, flags=flags, env={"LOCKSTEP_SPOOL_MODE": "write"})
    assert result.returncode == 1
    assert rounds.RECV in result.stderr.split("ending the job")[0]
    assert rounds.verdicts(trace) == [("deadlock", [0, 3], 7)]


def test_a_remote_rank_samples_its_stack_as_on_nfs(mpi, cluster, trace):
    job = cluster.mpirun(mpi, rows.build(mpi, "stalls.c"), "locks")
    started = cluster.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *job], env={"LOCKSTEP_SPOOL_MODE": "write"})
    try:
        thread = rows.wait_for_stack(trace, "rank = 3 AND activity = 'lock' AND thread = 0 AND samples >= 3")
    finally:
        jobs.kill(started)
    assert (thread["host"], thread["site"]) == ("node2", rows.site("stalls.c", "locks"))


@pytest.mark.parametrize("mpi", OPEN_MPI, ids=lambda mpi: mpi.name)
@pytest.mark.parametrize("way", ["-x", "--mca", "variable", "file"])
def test_open_mpi_also_forwards_the_users_own_variables(mpi, cluster, trace, way):
    environment = {"MINE": "kept"}
    options = {"-x": ["-x", "MINE"], "--mca": ["--mca", "mca_base_env_list", "MINE"]}.get(way, [])
    if way == "variable":
        environment["OMPI_MCA_mca_base_env_list"] = "MINE"
    if way == "file":
        (cluster.folder / ".openmpi").mkdir()
        (cluster.folder / ".openmpi/mca-params.conf").write_text("# mine\nmca_base_env_list = MINE\n")
        environment["HOME"] = cluster.folder
    rank = ["sh", "-c", 'test "$MINE" = kept && exec "$0"', rounds.program(mpi)]
    result = cluster.record(trace, cluster.mpirun(mpi, *options, *rank), env=environment)
    assert (result.returncode, result.stdout) == (0, rounds.output(4)), result.stderr
    assert rounds.recorded(trace) == ALL_ROUNDS


def test_the_lines_of_env_reach_remote_ranks(mpi, cluster, trace):
    launch = shlex.join(map(str, cluster.mpirun(mpi, rounds.program(mpi))))
    result = cluster.run(["sh", "-c", f'eval "$("$0" env -o "$1")"; {launch}', jobs.LOCKSTEP, trace])
    assert (result.returncode, result.stdout) == (0, rounds.output(4)), result.stderr
    assert jobs.alarms(trace) == []
    assert rounds.recorded(trace) == ALL_ROUNDS


@pytest.mark.every_mpi
def test_remote_ranks_agree_on_a_run_id_without_being_given_one(mpi, cluster):
    job = cluster.mpirun(
        mpi, "env", f"LD_PRELOAD={jobs.PRELOAD}:{cluster.environment()['LD_PRELOAD']}", rounds.program(mpi)
    )
    result = cluster.run(job)
    assert (result.returncode, result.stdout) == (0, rounds.output(4)), result.stderr
    (trace,) = {path.with_suffix("") if path.suffix == ".spool" else path for path in cluster.folder.glob("lockstep-*")}
    assert jobs.alarms(trace) == []
    assert rounds.recorded(trace) == ALL_ROUNDS


def test_spools_on_the_nodes_own_disks_are_merged(mpi, cluster, trace):
    result = cluster.record(cluster.local / "job.db", cluster.mpirun(mpi, rounds.program(mpi), "wrong=3"))
    assert result.returncode == 0
    assert "lockstep merge" in result.stderr
    assert rounds.verdicts(merged(cluster, cluster.nodes, trace)) == [("dtype_mismatch", [3], 7)]
    assert rounds.recorded(trace) == ALL_ROUNDS


def test_a_host_whose_spool_is_missing_is_a_coverage_gap(mpi, cluster, trace):
    cluster.record(cluster.local / "job.db", cluster.mpirun(mpi, rounds.program(mpi)))
    shutil.rmtree(cluster.disk(cluster.nodes[1]) / "job.db.spool")
    findings = jobs.alarms(merged(cluster, cluster.nodes[:1], trace))
    assert [(finding["kind"], finding["severity"]) for finding in findings] == [("coverage_gap", "warning")]
    assert "2-3" in findings[0]["message"]


@pytest.mark.parametrize("named", [False, True], ids=["default-name", "same-name"])
@pytest.mark.parametrize("way", ["run", "preload"])
def test_two_jobs_in_one_folder_never_mix(mpi, tmp_path, way, named):
    folder, gate = tmp_path / "folder", tmp_path / "gate"
    folder.mkdir()
    environment = {"LOCKSTEP_TRACE": "job.db" if named else "", "LD_PRELOAD": jobs.PRELOAD if way == "preload" else ""}
    before = [jobs.LOCKSTEP, "run", "--"] if way == "run" else []

    def start(*options):
        return jobs.start([*before, *mpi.command(2, rounds.program(mpi), *options)], cwd=folder, env=environment)

    first = start("rounds=11", f"gate={gate}")
    try:
        wait_until((tmp_path / "gate.reached").exists)
        second = jobs.finish(start("rounds=12"))
    finally:
        gate.touch()
    assert jobs.finish(first).stdout == rounds.output(2, 11)

    refused = way == "run" and named
    assert second.returncode == (125 if refused else 0), second.stderr
    traces = {folder / path.name.removesuffix(".spool") for path in folder.iterdir()}
    assert all(jobs.alarms(trace) == [] for trace in traces)
    counts = sorted(list(rounds.recorded(trace).values()) for trace in traces)
    assert counts == ([[11, 11]] if refused else [[11, 11], [12, 12]])


TRAINING = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(3):
    dist.all_reduce(torch.ones(4, dtype=torch.int32 if (step, dist.get_rank()) == (2, 2) else torch.float32))
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_torchrun_on_two_nodes_is_merged(cluster, trace):
    pytest.importorskip("torch")
    (cluster.folder / "train.py").write_text(TRAINING)
    run = [jobs.LOCKSTEP, "run", "-o", cluster.local / "job.db", "--run-id", "night-7", "--"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=node1"]
    started = [
        cluster.start([*run, *torchrun, f"--node-rank={rank}", f"--nproc-per-node={2 - rank}", "train.py"], host=node)
        for rank, node in enumerate(cluster.nodes)
    ]
    try:
        results = [jobs.finish(process, timeout=TORCH_LIMIT_S) for process in started]
    finally:
        for process in started:
            jobs.kill(process)
    assert [result.returncode for result in results] == [0, 0], results
    assert rounds.verdicts(merged(cluster, cluster.nodes, trace)) == [("dtype_mismatch", [2], 2)]
    assert rounds.recorded(trace) == {0: 3, 1: 3, 2: 3}
