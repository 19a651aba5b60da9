"""Traces and spools as users meet them: in SQL, damaged, read-only, merged and stripped."""

import contextlib
import json
import os
import resource
import shutil
import sqlite3
import time
from pathlib import Path

import pytest
from support.jobs import BUILD, LOCKSTEP, alarms, check, finish, lockstep, query, run, start

CALLS = (
    "id parent world rank comm_id comm seq op shape dtype device count bytes recv_shape recv_dtype recv_device "
    "recv_count root reduce_op thread label enter_ns exit_ns site"
)


def generate(trace, ranks=4, calls=20, **options):
    trace.parent.mkdir(exist_ok=True)
    words = [f"{name}={value}" for name, value in options.items()]
    result = run([BUILD / "tests/bin/generate_spool", trace, ranks, calls, *words], yielding=False)
    assert result.returncode == 0, result.stderr
    return spool_of(trace)


def spool_of(trace):
    return Path(f"{trace}.spool")


def finished(trace, *arguments, **options):
    generate(trace, *arguments, **options)
    assert lockstep("fold", trace).returncode == 0
    return trace


def change(trace, sql):
    with contextlib.closing(sqlite3.connect(trace)) as database:
        database.executescript(sql)


def patch(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def open_files(pid):
    with contextlib.suppress(FileNotFoundError):
        return [link.readlink() for link in Path(f"/proc/{pid}/fd").iterdir()]
    return []


def refusal(*arguments):
    """The message of a command that must give up, with little memory to do it in."""
    result = lockstep(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20)))
    assert result.returncode == 2, result.stdout + result.stderr
    return result.stderr


def as_ordinary_user(*arguments):
    """Runs lockstep so that file permissions hold even for root."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if run([*prefix, "true"]).returncode != 0:
        pytest.skip("root cannot give up its privileges here")
    return run([*prefix, LOCKSTEP, *arguments])


def test_a_spool_of_many_files_is_removed_whole(tmp_path):
    trace = finished(tmp_path / "job.db", 300, 20)
    assert list(tmp_path.iterdir()) == [trace]
    assert query(trace, "SELECT count(*) FROM calls") == [(6000,)]


def test_any_command_makes_one_file_of_a_lone_spool(trace):
    spool = generate(trace, fault=2)
    assert check(spool)["calls"] == 80
    assert list(trace.parent.iterdir()) == [trace]
    assert query(trace, "PRAGMA journal_mode") == [("delete",)]
    assert query(trace, "SELECT * FROM pragma_application_id, pragma_user_version") == [(0x4C4B5354, 5)]


def test_the_views_read_as_documented(trace):
    generate(trace, fault=2)
    check(trace)
    columns = {
        view: [name for (name,) in query(trace, "SELECT name FROM pragma_table_info(?)", view)]
        for view in ("calls", "comms", "findings")
    }
    assert columns["calls"][:24] == CALLS.split()
    assert columns["comms"][:5] == ["comm_id", "name", "size", "ranks", "site"]
    assert columns["findings"] == ["id", "kind", "severity", "comm_id", "seq", "op", "suspects", "message"]
    assert query(trace, "SELECT name, size, ranks, site FROM comms") == [
        ("MPI_COMM_WORLD", 4, "[0,1,2,3]", None),
        ("MPI_COMM_WORLD/split0@0", 2, "[0,2]", "solver.c:10"),
        ("MPI_COMM_WORLD/split0@1", 2, "[1,3]", "solver.c:10"),
    ]
    shell = run(
        ["sqlite3", "-json", trace, "SELECT c.* FROM calls c JOIN findings USING (comm_id, seq) WHERE rank = 2"]
    )
    (call,) = json.loads(shell.stdout)
    assert 20_000 < call.pop("exit_ns") - call.pop("enter_ns") < 121_000
    side = {"shape": "[77]", "dtype": "float64", "device": "cpu", "count": 77}
    expected = {"parent": None, "world": 0, "comm": "MPI_COMM_WORLD", "seq": 14, "op": "allreduce", "bytes": 616}
    expected |= {"root": None, "reduce_op": "sum", "thread": 0, "label": None, "site": "solver.c:30"}
    expected |= side | {f"recv_{name}": value for name, value in side.items()}
    assert {name: call[name] for name in expected} == expected
    assert query(trace, "SELECT kind, severity, suspects FROM findings") == [("count_mismatch", "error", "[2]")]
    assert query(trace, "SELECT DISTINCT root FROM calls WHERE op = 'bcast'") == [(0,)]


def test_a_second_check_leaves_the_file_alone(trace):
    generate(trace, fault=2)
    check(trace)
    before = trace.read_bytes()
    check(trace)
    assert trace.read_bytes() == before


@pytest.mark.parametrize(
    ("ranks", "calls", "pattern", "most_bytes"),
    [
        (4, 50_000, "solver", 12),
        (200, 1000, "alltoallv", 12),
        (4, 50_000, "nonblocking", 14),
        (4, 5000, "experts", 65),
    ],
)
def test_a_call_takes_few_bytes(trace, ranks, calls, pattern, most_bytes):
    finished(trace, ranks, calls, pattern=pattern)
    assert query(trace, "SELECT count(DISTINCT id), count(exit_ns) FROM calls") == [(ranks * calls, ranks * calls)]
    assert trace.stat().st_size <= most_bytes * ranks * calls


@pytest.mark.parametrize("pattern", ["nonblocking", "experts", "varying", "comms", "datatypes", "outstanding"])
def test_each_generated_pattern_is_correct_but_for_its_faults(tmp_path, pattern):
    correct = check(generate(tmp_path / "correct.db", 3, 3000, pattern=pattern))
    assert correct["calls"] == 9000
    assert [finding for finding in correct["findings"] if finding["severity"] == "error"] == []
    faulty = finished(tmp_path / "faulty.db", 3, 3000, pattern=pattern, fault=1, fault_every=700)
    assert query(faulty, "SELECT rank, count(*) FROM calls WHERE site = 'solver.c:29' AND count = 77") == [(1, 4)]


def test_damage_in_a_large_trace_shows_where_it_is_read(trace):
    finished(trace, 1, 1_200_000)
    assert trace.stat().st_size > 8 << 20
    patch(trace, trace.stat().st_size // 2 // 4096 * 4096, bytes(4096))
    assert lockstep("fold", trace).returncode == 0
    assert f"{trace} is damaged" in refusal("export", trace, "--to", "csv", "-o", trace.with_suffix(".csv"))


def test_dropped_history_is_reported_and_is_no_error(trace):
    finished(trace, 2, 50_000, max_size="256K")
    assert trace.stat().st_size <= 2 * 256 << 10
    findings = check(trace)["findings"]
    assert {finding["kind"] for finding in findings if finding["severity"] != "note"} == {"coverage_gap"}
    assert "--max-size" in lockstep("check", trace).stdout
    assert query(trace, "SELECT count(*) FROM calls WHERE op = 'finalize'") == [(2,)]


TRACE_FAULTS = {
    "empty": (lambda path: path.write_bytes(b""), "it is empty"),
    "text": (lambda path: path.write_text("rank 0 says hello\n" * 50), "is not a Lockstep trace"),
    "cut in the header": (lambda path: os.truncate(path, 40), "is cut short"),
    "cut by a byte": (lambda path: os.truncate(path, path.stat().st_size - 1), "is cut short"),
    "cut in half": (lambda path: os.truncate(path, path.stat().st_size // 2), "is cut short"),
    "a page lost": (lambda path: patch(path, 3 * 4096, bytes(4096)), "is damaged"),
    "foreign": ("PRAGMA application_id = 7", "another program's database"),
    "newer": ("PRAGMA user_version = 6", "newer than this Lockstep"),
    "a digit changed": ("UPDATE chunks SET lines = CAST(substr(lines, 2) || x'99' AS BLOB)", "checksum"),
    "calls deleted": ("DELETE FROM chunks WHERE process = 1", "some calls are missing"),
    "too many ranks": ("UPDATE communicators SET size = 2000000000", "limit of 1048576"),
    "too many calls": ("UPDATE processes SET end_call = 4000000000", "impossible number of calls"),
    "its own parent": ("UPDATE communicators SET parent = id", "descends from itself"),
    "an endless view": (
        "DROP TABLE events; CREATE VIEW events AS "
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT * FROM n",
        "'TABLE events' is missing or changed",
    ),
}


@pytest.mark.parametrize("fault", TRACE_FAULTS)
def test_a_bad_trace_is_refused_with_its_name_and_the_cause(trace, fault):
    damage, cause = TRACE_FAULTS[fault]
    finished(trace)
    if isinstance(damage, str):
        change(trace, damage)
    else:
        damage(trace)
    before = trace.read_bytes()
    message = refusal("check", trace)
    assert str(trace) in message
    assert cause in message
    assert trace.read_bytes() == before


SPOOL_FAULTS = {
    "foreign": (lambda path: path.write_text("hello"), "is not a Lockstep spool file"),
    "empty": (lambda path: os.truncate(path, 0), "is cut short"),
    "first page lost": (lambda path: patch(path, 0, bytes(4096)), "its header is damaged"),
    "cut in the header": (lambda path: os.truncate(path, 200), "is cut short"),
    "cut": (lambda path: os.truncate(path, path.stat().st_size // 2), "is cut short"),
    "header damaged": (lambda path: patch(path, 140, b"??"), "is damaged"),
    "damaged": (lambda path: patch(path, 50_000, b"?" * 64), "is damaged"),
}


@pytest.mark.parametrize("fault", SPOOL_FAULTS)
def test_a_bad_spool_file_is_a_gap_until_a_whole_copy_comes(trace, fault):
    damage, cause = SPOOL_FAULTS[fault]
    (file,) = generate(trace, 2, 2000).glob("1-*")
    whole = file.read_bytes()
    damage(file)
    for _ in range(2):
        (gap,) = alarms(trace)
        assert (gap["kind"], gap["suspects"]) == ("coverage_gap", [])
        assert file.name in gap["message"]
        assert cause in gap["message"]
    assert query(trace, "SELECT count(*) FROM calls WHERE rank = 0") == [(2000,)]
    file.write_bytes(whole)
    assert alarms(trace) == []
    assert query(trace, "SELECT count(*) FROM calls") == [(4000,)]
    assert not spool_of(trace).exists()


def test_a_spool_with_nothing_readable_is_refused(trace):
    (file,) = generate(trace, 1).glob("0-*")
    os.truncate(file, 0)
    assert f"{file} is cut short" in refusal("check", trace)


def test_a_newer_spool_file_is_named_and_kept_and_the_others_are_folded(trace):
    (file,) = generate(trace, 2, 2000).glob("1-*")
    patch(file, 8, b"\x7f")
    message = refusal("check", trace)
    assert str(file) in message
    assert "newer than this Lockstep" in message
    assert query(trace, "SELECT count(*) FROM calls WHERE rank = 0") == [(2000,)]
    assert file.exists()
    file.unlink()
    assert [finding["kind"] for finding in check(trace)["findings"] if finding["severity"] != "note"] == [
        "coverage_gap"
    ]


def test_a_spool_file_of_another_run_is_not_mixed_in(trace, tmp_path):
    finished(trace, 2)
    generate(tmp_path / "other.db", 2, run="other").rename(spool_of(trace))
    assert "is of run other" in refusal("check", trace)
    assert query(trace, "SELECT count(*) FROM calls") == [(40,)]


@pytest.mark.parametrize("make", [finished, generate])
def test_a_read_only_folder_is_read_and_left_as_it_is(tmp_path, make):
    trace = tmp_path / "kept" / "job.db"
    make(trace, fault=1)
    before = {path: path.stat().st_mtime_ns for path in trace.parent.rglob("*")}
    trace.parent.chmod(0o555)
    result = as_ordinary_user("check", trace, "--json")
    trace.parent.chmod(0o755)
    assert json.loads(result.stdout)["findings"][0]["suspects"] == [1], result.stderr
    assert {path: path.stat().st_mtime_ns for path in trace.parent.rglob("*")} == before


def test_a_fold_that_runs_out_of_room_keeps_the_spool(trace):
    generate(trace, 2, 20_000)
    limited = lockstep("fold", trace, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)))
    assert limited.returncode == 2
    assert f"{trace}: the file size limit" in limited.stderr
    assert check(trace)["calls"] == 40_000


def test_a_long_command_shows_progress_on_a_terminal_and_wipes_it(trace):
    generate(trace)
    screen, terminal = os.openpty()
    # Another host's fold makes this one take long enough. It is waited for longer than another program would be.
    locks = Path(f"{trace}.lock")
    locks.mkdir()
    (locks / "elsewhere.s").touch()
    (locks / "elsewhere.r").touch()
    process = start([LOCKSTEP, "fold", trace], stderr=terminal)
    while trace.resolve() not in open_files(process.pid):
        assert process.poll() is None
        time.sleep(0.05)
    time.sleep(3)
    (locks / "elsewhere.s").unlink(missing_ok=True)
    assert finish(process).returncode == 0
    os.close(terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    assert shown.startswith(b"\rFolding [")
    assert shown.endswith(b"\r\x1b[K")


@pytest.mark.parametrize("name", [":memory:", "file:a?mode=memory", "a 'b' \"c\" %s ## é.db"])
def test_any_name_is_just_a_name(tmp_path, name):
    generate(tmp_path / name)
    assert lockstep("fold", name, cwd=tmp_path).returncode == 0
    assert query(tmp_path / name, "SELECT count(*) FROM calls") == [(80,)]


def test_merge_joins_hosts_that_each_had_their_own_run(tmp_path, trace):
    finished(tmp_path / "a/job.db", last=1, host="a", run="a")
    spool = generate(tmp_path / "b/job.db", first=2, host="b", run="b", fault=3)
    kinds = {finding["kind"] for finding in check(tmp_path / "a/job.db")["findings"]}
    assert "coverage_gap" in kinds
    assert "missing_rank" not in kinds

    assert (
        lockstep("merge", tmp_path / "a", spool, "-o", trace).stdout == f"{trace}: 80 calls of 4 processes on 2 hosts\n"
    )
    assert [(found["kind"], found["suspects"]) for found in check(trace)["findings"]] == [("count_mismatch", [3])]
    assert len(list(spool.glob("*.calls"))) == 2
    assert "--force" in refusal("merge", spool, "-o", trace)


def test_merge_refuses_two_jobs_and_folders_without_a_recording(tmp_path, trace):
    jobs = [generate(tmp_path / name / "job.db", run=name) for name in "ab"]
    assert "different runs" in refusal("merge", *jobs, "-o", trace)
    (tmp_path / "empty").mkdir()
    assert "holds no Lockstep trace" in refusal("merge", tmp_path / "empty", "-o", trace)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "empty"]
    assert lockstep("merge", *jobs, "-o", trace, "--force").returncode == 0
    assert query(trace, "SELECT world, count(*) FROM calls GROUP BY world") == [(0, 80), (1, 80)]


@pytest.fixture
def version_1(tmp_path):
    """Holds trace.db and spool.db.spool, two recordings of the job in rich_job.cpp in format version 1."""
    return shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "version_1")


@pytest.mark.parametrize("name", ["trace.db", "spool.db"])
def test_format_version_1_opens_whole(version_1, name):
    trace = version_1 / name
    assert check(trace)["calls"] == 320
    rows = "SELECT seq, op, shape, device, site, error_code, id - parent FROM calls WHERE rank = 2 AND seq > 100"
    assert query(trace, rows) == [
        (101, "alltoallv", "[3, 8]", "cuda:1", "halo.py:7", 15, None),
        (102, "bcast", "[455]", None, None, None, None),
        (102, "allreduce", "[1]", "cpu", None, None, 1),
        (103, "allreduce", "[455]", "cpu", None, None, 2),
    ]
    assert query(trace, "SELECT rank, op, thread FROM calls WHERE exit_ns IS NULL") == [(2, "ibarrier", 2)]
    assert query(trace, "SELECT ending, code FROM processes") == [("exited", 0), ("exited", 0), ("killed", 15)]


@pytest.mark.parametrize("name", ["trace.db", "spool.db"])
def test_format_version_1_opens_from_a_read_only_folder(version_1, name):
    shutil.copy(Path(__file__).with_name("version_1_half_folded.db"), version_1 / "spool.db")
    before = (version_1 / name).read_bytes()
    version_1.chmod(0o555)
    result = as_ordinary_user("check", version_1 / name, "--json")
    version_1.chmod(0o755)
    assert json.loads(result.stdout)["calls"] == 320, result.stderr
    assert (version_1 / name).read_bytes() == before


def test_format_version_1_opens_where_it_cannot_grow(version_1):
    trace = version_1 / "trace.db"
    size = trace.stat().st_size
    result = lockstep(
        "check", trace, "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    )
    assert json.loads(result.stdout)["calls"] == 320, result.stderr
    assert query(trace, "SELECT user_version, count(*) FROM pragma_user_version, calls") == [(1, 320)]


def test_migration_changes_no_value_in_the_views(version_1):
    trace = version_1 / "trace.db"

    def select_all(view):
        columns = query(trace, f"SELECT name FROM pragma_table_info('{view}')")
        return f"SELECT {', '.join(name for (name,) in columns)} FROM {view};"

    dump = ["sqlite3", "-json", trace, select_all("calls") + select_all("comms")]
    before = run(dump).stdout
    assert "halo.py:7" in before
    check(trace)
    assert query(trace, "PRAGMA user_version") == [(5,)]
    assert run(dump).stdout == before


def test_strip_leaves_no_byte_of_the_data(version_1):
    trace, copy = version_1 / "trace.db", version_1 / "copy.db"
    ((frame,),) = query(trace, "SELECT frame FROM data")
    original = Path(shutil.copy(trace, version_1 / "original.db"))
    assert lockstep("strip", trace, "-o", copy).stdout == f"{copy}: removed 1 recorded buffer\n"
    assert trace.read_bytes() == original.read_bytes()
    assert "exists" in refusal("strip", trace, "-o", copy)
    assert lockstep("strip", trace).returncode == 0
    for stripped in (trace, copy):
        assert frame[20:60] not in stripped.read_bytes()
        calls = query(original, "SELECT * FROM calls")
        assert [row[: len(calls[0])] for row in query(stripped, "SELECT * FROM calls")] == calls
        assert check(stripped)["calls"] == 320
