"""The C++ forms of the five stories give the reports that their folders show."""

import json
import re

import pytest
from support import jobs

SAMPLES = jobs.ROOT / "samples"
STORIES = sorted(path.parent.name for path in SAMPLES.glob("*/broken.cpp"))
STOP_HANGS = ["--hang-after", "2", "--on-hang", "kill"]


@pytest.fixture(scope="session")
def recorded(mpi, tmp_path_factory):
    folder = tmp_path_factory.mktemp(mpi.name)

    def trace_of(story):
        trace = folder / f"{story}.db"
        if not trace.exists():
            mpi.record(trace, 4, jobs.BUILD / "samples" / mpi.name / story / "broken", flags=STOP_HANGS)
        return trace

    return trace_of


def line(story, text):
    return jobs.line_of(SAMPLES / story / "broken.cpp", text)


def headlines(report):
    """How a broken job ends differs from run to run, and so do a report's notes and the rest of its lines."""
    return re.findall(r"^((?:error|warning): .*)\n(?:  .*\n)*?(  help: .*)", report, re.MULTILINE)


@pytest.mark.parametrize("story", STORIES)
def test_the_folder_shows_what_lockstep_reports(recorded, story):
    result = jobs.lockstep("check", recorded(story))
    shown = (SAMPLES / story / "report.txt").read_text()
    assert result.returncode == 1
    assert headlines(result.stdout) == headlines(shown) != []
    assert jobs.alarms(recorded(story))[0]["site"] in shown


def test_ragged_all_reduce_in_the_report(recorded):
    trace = recorded("ragged_all_reduce")
    site = line("ragged_all_reduce", "MPI_Allreduce(")
    caller = line("ragged_all_reduce", "sync_buffer(buffer")
    report = jobs.lockstep("check", trace).stdout.splitlines()
    assert report[:4] == [
        "error: shape mismatch in Allreduce #38 on MPI_COMM_WORLD",
        f"  ranks 0-1,3   float32[100, 1]  sum  cpu  {site} in sync_buffer, from {caller}",
        f"  rank 2        float32[77, 1]   sum  cpu  {site} in sync_buffer, from {caller}",
        "                        ^^",
    ]
    assert report[4].startswith("  All ranks agreed up to #37.")


def test_ragged_all_reduce_in_json_and_sql(recorded):
    trace = recorded("ragged_all_reduce")
    (finding,) = jobs.alarms(trace)
    assert [finding[key] for key in ("id", "comm", "seq", "op", "suspects")] == [
        1,
        "MPI_COMM_WORLD",
        38,
        "allreduce",
        [2],
    ]
    assert [(group["ranks"], group["shape"]) for group in finding["groups"]] == [([0, 1, 3], [100, 1]), ([2], [77, 1])]
    ((shape, site),) = jobs.query(trace, "SELECT shape, site FROM calls WHERE seq = 38 AND rank = 2")
    assert (json.loads(shape), site) == ([77, 1], line("ragged_all_reduce", "MPI_Allreduce("))
    assert jobs.query(trace, "SELECT kind, seq FROM findings WHERE id = 1") == [("shape_mismatch", 38)]


def test_stale_broadcast_blames_the_stray_call(recorded):
    (finding,) = jobs.alarms(recorded("stale_broadcast"))
    assert (finding["kind"], finding["suspects"]) == ("extra_call", [0])
    assert finding["site"] == line("stale_broadcast", "MPI_Bcast(&length")


def test_not_in_group_names_the_group_and_where_it_was_made(recorded):
    (finding,) = jobs.alarms(recorded("not_in_group"))
    assert (finding["kind"], finding["comm"]) == ("not_member", "evaluators")
    # The first outsider to abort may end the job before the second gets there.
    assert finding["suspects"] in ([1], [3], [1, 3])
    assert "ranks 0,2" in finding["message"]
    assert line("not_in_group", "MPI_Comm_split(") in finding["message"]


def test_halo_grid_gives_both_layouts(recorded):
    (finding,) = jobs.alarms(recorded("halo_grid"))
    assert finding["kind"] == "layout_mismatch"
    assert [(group["layout"], group["recv_layout"]) for group in finding["groups"]] == [("Fortran order", "C order")]


def test_large_count_has_two_faults_of_its_own(recorded):
    assert [finding["kind"] for finding in jobs.alarms(recorded("large_count"))] == [
        "op_on_derived_type",
        "count_overflow",
    ]


def test_show_folds_what_repeats_and_marks_the_suspect(recorded):
    trace = recorded("ragged_all_reduce")
    listing = jobs.lockstep("show", trace).stdout
    assert re.search(r"#0-37 +ranks 0-3 +Allreduce +float32\[100, 1\]", listing)
    assert re.search(r"rank 2 +Allreduce +float32\[77, 1\].*<- shape_mismatch", listing)
    chosen = jobs.lockstep("show", trace, "--seq", "5-7", "--rank", "1", "--every").stdout
    assert re.findall(r"#(\d+) +rank 1 ", chosen) == ["5", "6", "7"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--seq", "9-2"], "--seq takes"), (["--rank", "x"], "--rank takes"), (["--comm", "nowhere"], "no communicator")],
)
def test_show_names_a_bad_argument(recorded, arguments, complaint):
    result = jobs.lockstep("show", recorded("halo_grid"), *arguments)
    assert result.returncode == 2
    assert complaint in result.stderr


def test_stats_counts_calls_and_bytes(recorded):
    trace = recorded("halo_grid")
    operations = json.loads(jobs.lockstep("stats", trace, "--json").stdout)["operations"]
    sizes = {row["name"]: (row["calls"], row["bytes"]) for row in operations}
    assert sizes == {"Allreduce": (4, 4 * 240 * 8), "Gather": (4, 4 * 60 * 8), "Finalize": (4, 0)}
    assert line("halo_grid", "MPI_Gather(") in jobs.lockstep("stats", trace).stdout


def test_the_demo_prints_the_report_and_draws_it():
    picture = jobs.BUILD / "demo.png"
    picture.unlink(missing_ok=True)
    result = jobs.run([SAMPLES / "demo.sh", jobs.BUILD], env={"DISPLAY": "", "WAYLAND_DISPLAY": ""})
    assert result.returncode == 0, result.stderr
    assert "shape mismatch in Allreduce #38" in result.stderr
    assert picture.exists() == (jobs.BUILD / "bin/lockstep-viewer").exists()
