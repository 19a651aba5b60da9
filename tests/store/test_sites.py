"""Return addresses become source lines when the spool is folded."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.jobs import MPIS, PRELOAD, line_of, lockstep, query, run

SOURCE = Path(__file__).with_name("sites.cpp")
MPI = MPIS[0]


@pytest.fixture
def program(tmp_path):
    return Path(shutil.copy(MPI.compile(SOURCE, "-O2", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"), tmp_path))


def record(trace, program):
    """Leaves a spool that nothing has folded."""
    variables = {"LD_PRELOAD": PRELOAD, "LOCKSTEP_TRACE": trace, "LOCKSTEP_SUPERVISED": 1, "LOCKSTEP_RUN_ID": "sites"}
    assert run(MPI.command(1, program), env=variables).returncode == 0


def sites(trace):
    assert lockstep("fold", trace).returncode == 0
    return query(trace, "SELECT site, function FROM calls WHERE op IN ('bcast', 'barrier') ORDER BY id")


LINES = [(line_of(SOURCE, "// inlined"), "solver::agree"), (line_of(SOURCE, "// direct"), "solver::step")]


def test_an_inlined_call_has_its_own_line_and_function(trace, program):
    record(trace, program)
    assert sites(trace) == LINES


def test_a_separate_debug_file_is_found(trace, program):
    debug = program.with_suffix(".debug")
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program], check=True)
    record(trace, program)
    assert sites(trace) == LINES


def test_lines_are_found_without_an_address_index(trace, program):
    subprocess.run(["objcopy", "--remove-section=.debug_aranges", program], check=True)
    record(trace, program)
    assert sites(trace) == LINES


@pytest.mark.parametrize(("removed", "start"), [("--strip-debug", "solver::step+0x"), ("--strip-all", "sites+0x")])
def test_without_debug_information_a_site_is_an_offset(trace, program, tmp_path, removed, start):
    subprocess.run(["objcopy", removed, program], check=True)
    record(trace, program)
    # The debuginfod client makes its cache folder before it asks a server, even one that is only a folder.
    cache = tmp_path / "cache"
    variables = {"DEBUGINFOD_URLS": tmp_path.as_uri(), "DEBUGINFOD_CACHE_PATH": cache, "LD_DEBUG": "symbols"}
    folded = lockstep("fold", trace, env=variables)
    assert not cache.exists()
    assert "symbol=debuginfod_find" not in folded.stderr.partition("transferring control")[2]
    (first, _), (second, _) = sites(trace)
    assert first.startswith(start)
    assert second.startswith(start)
    assert first != second


def test_a_program_rebuilt_since_the_run_gives_no_wrong_line(trace, program):
    record(trace, program)
    shutil.copy(MPI.compile(SOURCE, "-O0", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"), program)
    assert [site.partition("+")[0] for site, _ in sites(trace)] == ["sites", "sites"]
