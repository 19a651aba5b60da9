"""Workers that are killed, and launchers that fail."""

import signal

import pytest
from support import jobs
from support.waiting import wait_until
from workers.folds import assert_same, fold, generate, launcher, spool_of, twin_of

# Two workers that share 96 files open each of about 48 twice. A commit synchronises three times.
DEATHS = {
    "a helper, over its headers": (1, "DIE_AT_SPOOL=5"),
    "a helper, while it folds": (1, "DIE_AT_SPOOL=90"),
    "the writer, while it folds": (0, "DIE_AT_SPOOL=60"),
    "the writer, in the commit of the calls": (0, "DIE_AT_SYNC=6"),
}


def complaint(trace, *arguments, **options):
    result = jobs.lockstep("fold", trace, *arguments, **options)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize("death", DEATHS)
def test_a_killed_worker_loses_nothing(mpi, trace, death):
    generate(trace, 96, 600, "fault=5")
    twin = twin_of(trace)
    victim, cue = DEATHS[death]
    doom = f"export {cue} LD_PRELOAD={jobs.BUILD}/tests/lib/libdie_on_cue.so"
    wrapper = ["sh", "-c", f'[ "${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}" = {victim} ] && {doom}; exec "$@"', "sh"]
    assert "Nothing is lost" in complaint(trace, *launcher(mpi.command(2, *wrapper)))
    assert len(list(spool_of(trace).glob("*.calls"))) == 96
    if (list(DEATHS).index(death) + jobs.EVERY_MPI.index(mpi)) % 2 == 0:
        assert fold(mpi, trace, 3)["finished"]
    else:
        jobs.output_of(jobs.LOCKSTEP, "fold", trace)
    assert_same(trace, twin)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--launcher", "no-such-launcher -n 2"], "no-such-launcher"),
        (["--launcher", "sh -c 'echo queue is closed >&2; exit 7'"], "status 7, and said: queue is closed"),
        (["--launcher", "true"], "the workers did not finish: `true` ended with status 0"),
        (["--launcher", "srun | tee log"], "not a shell command"),
        (["--launcher", ""], "--launcher needs a command"),
        (["--launcher", "env", "--mpi", "lam"], "cannot fold under 'lam'"),
        (["--json"], "need --launcher"),
    ],
)
def test_a_launcher_that_fails_is_explained_and_changes_nothing(trace, arguments, message):
    generate(trace, 2, 10)
    assert message in complaint(trace, *arguments)
    assert list(trace.parent.iterdir()) == [spool_of(trace)]


@pytest.mark.skipif(len(jobs.MPIS) < 2, reason="needs two MPIs")
def test_workers_of_another_mpi_than_the_launchers_say_so(trace):
    generate(trace, 2, 10)
    mpich, open_mpi = (next(mpi for mpi in jobs.MPIS if mpi.abi == abi) for abi in ["mpich", "openmpi"])
    assert "--mpi" in complaint(trace, *launcher(open_mpi.command(2)), "--mpi", mpich.abi)
    assert not trace.exists()


def test_trouble_with_the_files_is_told_as_without_workers(mpi, trace):
    workers = launcher(mpi.command(2))
    assert f"there is no {trace}, and no process has recorded anything" in complaint(trace, *workers)
    assert list(trace.parent.iterdir()) == []

    generate(trace, 4, 3000)
    for file, size in zip(sorted(spool_of(trace).glob("*.calls")), [100, 100]):
        with file.open("r+b") as opened:
            opened.truncate(size)
    assert "is cut short within its header" in complaint(trace, *workers)
    assert jobs.query(trace, "SELECT DISTINCT rank FROM calls") == [(2,), (3,)]

    trace.write_text("notes")
    assert complaint(trace, *workers) == complaint(trace)
    assert trace.read_text() == "notes"


def test_missing_ranks_are_named(mpi, trace):
    generate(trace, 8, 50, "last=4")
    assert "no worker sees a spool file of ranks 5-7" in complaint(trace, *launcher(mpi.command(2)))
    assert jobs.check(trace)["calls"] == 5 * 50


def test_a_finished_trace_and_an_awkward_name_are_no_trouble(mpi, tmp_path):
    trace = tmp_path / "a 'b' $c; é.db"
    generate(trace, 4, 50)
    for _ in range(2):
        assert fold(mpi, trace, 2)["processes"] == 4
    assert list(tmp_path.iterdir()) == [trace]


def test_workers_stay_out_of_the_trace_where_the_tracer_is_preloaded(mpi, trace):
    generate(trace, 4, 50)
    outer = trace.with_name("outer.db")
    jobs.lockstep("run", "-o", outer, "--", jobs.LOCKSTEP, "fold", trace, *launcher(mpi.command(2)))
    assert jobs.check(trace)["calls"] == 200
    assert not outer.exists() or jobs.query(outer, "SELECT count(*) FROM processes") == [(0,)]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_fold_leaves_nothing_behind_that_the_next_does_not_clear(trace, ending):
    generate(trace, 2, 10)
    mark = trace.with_name("started")
    queued = ["sh", "-c", f"touch {mark}; while [ -e {mark} ]; do sleep 0.1; done"]
    process = jobs.start([jobs.LOCKSTEP, "fold", trace, *launcher(queued)])
    wait_until(mark.exists)
    process.send_signal(ending)
    process.wait()
    mark.unlink()
    assert ending == signal.SIGKILL or "interrupted" in jobs.finish(process).stderr
    assert fold(jobs.MPIS[0], trace, 1)["finished"]
    assert list(trace.parent.iterdir()) == [trace]
