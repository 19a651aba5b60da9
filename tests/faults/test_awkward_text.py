"""Paths and labels stay text from the command line to the report, SQL and exports."""

import csv
import json
import random
import shutil
import subprocess

import pytest
from faults.trials import SEEDS, mpi_of
from support import jobs, rounds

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
