"""Paths and labels stay text from the command line to the report, SQL and exports."""

import contextlib
import csv
import json
import os
import random
import shutil
import subprocess

import pytest
from faults.trials import SEEDS, mpi_of
from support import jobs, rounds
from support.file_systems import stand_in

PIECES = [
    "a b",
    "it's",
    '"q"',
    "%s%n",
    "{0}",
    "##id",
    "\x1b[31m",
    "größe",
    "行列",
    "$(id)",
    "`id`",
    "a,b",
    "?x=1",
    "\\n",
    "'; --",
]


def awkward(dice):
    return "x" + "".join(dice.sample(PIECES, len(PIECES)))


def as_shown(text):
    return text.replace("\x1b", "\\x1b")


def text_of(*arguments):
    result = jobs.lockstep(*arguments)
    assert result.returncode in (0, 1), result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="session")
def awkward_programs(tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / f"{awkward(random.Random(0))}.c"
    shutil.copy(rounds.SOURCE, source)
    for mpi in jobs.MPIS:
        # MPICH's compiler wrapper would itself expand the name.
        flags = subprocess.check_output([mpi.cc, "-show"], text=True).split()
        subprocess.run(
            [flags[0], "-g", source, rounds.INCLUDE, "-o", source.with_name(mpi.name), *flags[1:]], check=True
        )
    return source


@pytest.mark.parametrize("seed", SEEDS)
def test_paths_and_labels_stay_text(seed, tmp_path, awkward_programs):
    dice, mpi = random.Random(seed), mpi_of(seed)
    label, folder = awkward(dice), tmp_path / awkward(dice)
    folder.mkdir()
    trace, program = folder / f"{awkward(dice)}.db", folder / awkward(dice)
    shutil.copy(awkward_programs.with_name(mpi.name), program)
    site = rounds.ALLREDUCE.replace(rounds.SOURCE.name, awkward_programs.name)

    result = mpi.record(trace, 3, program, "wrong=2", f"label={label}", cwd=folder)
    assert result.returncode == 1, result.stderr
    assert "\x1b" not in result.stderr
    assert as_shown(str(trace)) in result.stderr and as_shown(site) in result.stderr
    assert set(folder.iterdir()) == {trace, program}

    assert jobs.query(trace, "SELECT DISTINCT label, site FROM calls WHERE seq = 7") == [(label, site)]
    assert {group["site"] for group in jobs.alarms(trace)[0]["groups"]} == {site}
    assert as_shown(site) in text_of("check", trace)
    assert as_shown(site) in text_of("stats", trace)
    text_of("show", trace)

    exported = folder / awkward(dice)
    text_of("export", trace, "--to", "csv", "-o", exported)
    with exported.open(newline="") as file:
        assert {(row["label"], row["site"]) for row in csv.DictReader(file) if row["seq"] == "7"} == {(label, site)}
    events = json.loads(text_of("export", trace, "--to", "perfetto"))["traceEvents"]
    assert label in [event.get("args", {}).get("label") for event in events]


def test_bytes_that_are_not_utf_8_are_shown_by_their_numbers(tmp_path, trace):
    mpi, latin, shown = jobs.MPIS[0], os.fsdecode(b"caf\xe9"), "caf\\xe9"
    source = tmp_path / f"{latin}.c"
    named = 'MPI_Comm_set_name(MPI_COMM_WORLD, "caf\\351"); int rank = 0;'
    source.write_text(rounds.SOURCE.read_text().replace("int rank = 0;", named))
    subprocess.run([mpi.cc, "-g", source, rounds.INCLUDE, "-o", tmp_path / latin], check=True)
    # Only the ranks get the odd host name, since launchers refuse it.
    program = ["env", f"STAND_IN_HOST={latin}", tmp_path / latin, "wrong=2", f"label={latin}"]
    result = mpi.record(trace, 3, *program, env=stand_in("nfs"))
    assert result.returncode == 1, result.stderr
    assert f"{shown}.c" in result.stderr

    for (name,) in jobs.query(trace, "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')"):
        jobs.query(trace, f"SELECT * FROM {name}")
    expected = (shown, shown, rounds.ALLREDUCE.replace("rounds", shown))
    assert jobs.query(trace, "SELECT DISTINCT label, comm, site FROM calls WHERE seq = 7") == [expected]
    assert jobs.query(trace, "SELECT DISTINCT host FROM processes") == [(shown,)]
    text_of("export", trace, "--to", "csv", "-o", tmp_path / "calls.csv")
    with (tmp_path / "calls.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["seq"] == "7"]
    assert {(row["label"], row["comm"], row["site"]) for row in rows} == {expected}


def on_a_terminal(*arguments):
    keyboard, terminal = os.openpty()
    process = jobs.start([jobs.LOCKSTEP, *arguments], stdout=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(keyboard, 1 << 16):
            shown += piece
    os.close(keyboard)
    assert jobs.finish(process).returncode in (0, 1)
    return shown.decode()


def test_what_reorders_or_breaks_a_line_never_reaches_the_terminal(tmp_path, trace):
    mpi, unsafe = jobs.MPIS[0], "\u202e\u202a\u2066\u2069\u200f\u061c\u2028\u2029\x85\x9b"
    source = tmp_path / f"a{unsafe}שלום.c"
    shutil.copy(rounds.SOURCE, source)
    subprocess.run([mpi.cc, "-g", source, rounds.INCLUDE, "-o", tmp_path / "program"], check=True)
    report = mpi.record(trace, 3, tmp_path / "program", "wrong=2", f"label=a{unsafe}").stderr
    assert "a\\xe2\\x80\\xae" in report and "שלום.c" in report
    commands = ["check", "check --json", "stats", "stats --json", "show", "export --to csv", "export --to perfetto"]
    for text in [report, *(on_a_terminal(*command.split(), trace) for command in commands)]:
        assert not set(text) & set(unsafe), text
    assert jobs.query(trace, "SELECT DISTINCT label FROM calls WHERE seq = 7") == [(f"a{unsafe}",)]
