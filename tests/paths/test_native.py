"""Paths through C, C++ and Fortran."""

import csv
import io
import json
import re
import shutil
import subprocess

import pytest
from paths.installing import LIBRARY, PROGRAMS, install_library, paths
from support.jobs import LOCKSTEP, MPIS, PRELOAD, line_of, lockstep, output_of, query
from support.window import VIEWER, Viewer, virtual_display

SOLVER = PROGRAMS / "solver.c"
OPEN_MPI = next((mpi for mpi in MPIS if mpi.name == "openmpi"), None)
with_one_mpi = pytest.mark.parametrize("mpi", MPIS[:1], ids=lambda mpi: mpi.name)


def at(text):
    return line_of(SOLVER, f"// {text}")


ROUND = [
    f"lib_norm, called from {at('first norm')} in main",
    f"lib_dot, called from {at('first dot')} in main",
    f"lib_norm, called from {at('second norm')} in main",
    f"lib_norm, called from {at('in residual')} in residual, from {at('solve')}",
    f"{at('in sum')} in sum, from {at('first sum')}",
    f"{at('in sum')} in sum, from {at('second sum')}",
]


def solver(mpi):
    """It finds the library through LD_LIBRARY_PATH, so one build serves every prefix."""
    built = mpi.compile(LIBRARY, "-shared", "-fPIC", "-Wl,-soname,libnorms.so")
    return mpi.compile(SOLVER, built, "-pthread")


def record(mpi, library, trace, *story, ranks=1, flags=(), program=None, env=None):
    variables = {"LD_LIBRARY_PATH": library.parent, **(env or {})}
    result = mpi.record(trace, ranks, program or solver(mpi), *story, flags=flags, env=variables)
    assert result.returncode == 0 or "--on-hang" in flags, result.stderr
    return result


@pytest.mark.parametrize("flags", [[], ["--stacks"]])
def test_calls_through_a_library_and_a_wrapper_have_the_users_lines(mpi, library, trace, flags):
    record(mpi, library, trace, "library", ranks=2, flags=flags)
    assert paths(trace) == 3 * ROUND
    assert query(trace, "SELECT site, function FROM calls WHERE seq = 3") == 2 * [(at("in residual"), "residual")]
    bodies = b"".join(body for (body,) in query(trace, "SELECT body FROM places"))
    assert (b"lib_solve" in bodies) == bool(flags)


@with_one_mpi
def test_show_stats_exports_diff_and_replay_tell_paths_apart(mpi, library, trace, tmp_path):
    record(mpi, library, trace, "library")
    rows = {row["name"]: row["calls"] for row in json.loads(output_of(LOCKSTEP, "stats", trace, "--json"))["sites"]}
    shown = output_of(LOCKSTEP, "show", trace)
    exported = list(csv.DictReader(io.StringIO(output_of(LOCKSTEP, "export", trace, "--to", "csv"))))
    events = output_of(LOCKSTEP, "export", trace, "--to", "perfetto")
    for path in ROUND:
        assert rows[path] == shown.count(f"{path}\n") == events.count(json.dumps(path)) == 3
    assert [row["path"] for row in exported if row["op"] == "allreduce"] == 3 * ROUND

    record(mpi, library, tmp_path / "other.db", "deep", 1)
    assert ROUND[0] in lockstep("diff", trace, tmp_path / "other.db").stdout
    assert json.loads(lockstep("diff", trace, tmp_path / "other.db", "--json").stdout)["first"]["path"] == ROUND[0]

    output_of(LOCKSTEP, "replay", trace, "--all", "-o", tmp_path / "replayed.db")
    labels = {label for (label,) in query(tmp_path / "replayed.db", "SELECT label FROM calls")}
    assert {at("first dot"), f"{at('in sum')}, from {at('second sum')}"} <= labels


@with_one_mpi
@pytest.mark.skipif(not VIEWER.exists(), reason="built without the viewer")
def test_the_viewer_filters_by_entry_and_caller_and_shows_the_path(mpi, library, trace, tmp_path):
    record(mpi, library, trace, "library")
    with virtual_display(tmp_path) as display, Viewer(display, tmp_path, trace) as viewer:
        viewer.until(lambda frame: frame.all("cell"), busy="")
        for term, calls in (("site:lib_norm", 9), (f"site:{at('solve')}", 3)):
            viewer.keys("slash", "ctrl+a")
            viewer.type(term)
            viewer.keys("Return")
            frame = viewer.until(lambda frame, calls=calls: frame.says(f"{calls} columns"), filter=term, busy="")
        viewer.click(frame.all("cell")[0])
        viewer.until(lambda frame: frame.all("line", at("in residual")))
        viewer.press("Stack")
        viewer.until(lambda frame: frame.says("libnorms.so") and frame.says("lib_norm"))
        viewer.press("main", "text")
        viewer.until(lambda frame: frame.all("line", at("solve")))


@with_one_mpi
def test_arrays_of_variable_length_never_give_another_calls_path(mpi, library, trace):
    record(mpi, library, trace, "arrays")
    start = f"{at('in sum')} in sum, from {at('in padded')}"
    assert paths(trace) == 200 * [f"{start}, {at('straight')}", f"{start}, {at('in detour')}, {at('roundabout')}"]


@with_one_mpi
def test_each_way_through_a_recursion_is_a_path(mpi, library, trace):
    record(mpi, library, trace, "tree", 2)
    start, turns = f"{at('in sum')} in sum, from {at('at a leaf')}", [at("left"), at("right")]
    assert paths(trace) == [f"{start}, {inner}, {outer}, {at('the root')}" for outer in turns for inner in turns]


@pytest.mark.slow
@with_one_mpi
def test_ever_new_paths_take_bounded_memory(mpi, library, tmp_path):
    def peak_after(levels):
        unfolded = {"LD_PRELOAD": PRELOAD, "LOCKSTEP_SUPERVISED": 1, "LOCKSTEP_TRACE": tmp_path / f"{levels}.db"}
        variables = {**unfolded, "LOCKSTEP_MAX_SIZE": "4M", "LD_LIBRARY_PATH": library.parent}
        peak = int(output_of(*mpi.command(1, solver(mpi), "tree", levels), env=variables))
        assert list(tmp_path.glob(f"{levels}.db.spool/*.calls"))
        return peak

    assert peak_after(17) < 1.5 * peak_after(15)


@with_one_mpi
@pytest.mark.parametrize("cap", ["64K", "1G"])
def test_a_very_deep_stack_keeps_its_innermost_frames(mpi, library, trace, cap):
    record(mpi, library, trace, "deep", 5000, flags=["--max-size", cap])
    (path,) = paths(trace)
    assert path.startswith(f"{at('in sum')} in sum, from {at('descending')}")


def test_a_thread_has_its_own_path(mpi, library, trace):
    record(mpi, library, trace, "thread")
    assert paths(trace) == [f"lib_dot, called from {at('in the thread')} in background"]


def test_waits_and_communicators_have_the_users_line(mpi, library, trace):
    result = record(mpi, library, trace, "wait", ranks=2, flags=["--hang-after", "1", "--on-hang", "kill"])
    assert f"lib_receive, called from {at('receive')}" in result.stderr
    assert query(trace, "SELECT site FROM comms WHERE name LIKE '%dup%'") == [(at("copy"),)]


@with_one_mpi
@pytest.mark.parametrize("mark", ["pyvenv.cfg", ".spack/spec.json", "easybuild/reprod", ".spack", "easybuild"])
def test_a_library_is_installed_only_in_a_package_managers_prefix(mpi, trace, tmp_path, mark):
    record(mpi, install_library(mpi, tmp_path / "prefix", mark), trace, "library")
    # A home folder has the last two.
    installed = mark not in (".spack", "easybuild")
    assert (paths(trace)[0] == ROUND[0]) == installed
    assert at("first norm") in paths(trace)[0]


@with_one_mpi
@pytest.mark.parametrize("named", ["library", "folder", "source", "variable"])
def test_own_makes_installed_code_the_users(mpi, library, trace, tmp_path, named):
    (tmp_path / "link").symlink_to(library.parent)
    own = {"library": library, "folder": tmp_path / "link", "source": LIBRARY}.get(named)
    flags = ["--own", tmp_path, "--own", own] if own else []
    record(mpi, library, trace, "library", flags=flags, env={} if own else {"LOCKSTEP_OWN": f"{tmp_path}:{library}"})
    inner, outer = line_of(LIBRARY, "the library's line"), line_of(LIBRARY, "in lib_norm")
    assert paths(trace)[0] == f"{inner} in reduce, from {outer}, {at('first norm')}"


@pytest.mark.parametrize(("name", "cause"), [("missing", "that exists"), ("a:b", "without a colon")])
def test_own_refuses_a_path_that_cannot_work(trace, tmp_path, name, cause):
    (tmp_path / "a:b").mkdir()
    result = lockstep("run", "-o", trace, "--own", tmp_path / name, "--", "touch", tmp_path / "ran")
    assert result.returncode != 0
    assert cause in result.stderr
    assert not (tmp_path / "ran").exists()


@with_one_mpi
def test_a_static_library_without_lines_is_a_library(mpi, library, trace):
    without_lines = mpi.compile(LIBRARY, "-c", "-g0")
    record(mpi, library, trace, "library", program=mpi.compile(SOLVER, without_lines, "-pthread"))
    assert paths(trace) == 3 * ROUND


@with_one_mpi
@pytest.mark.parametrize("installed", [False, True])
def test_calls_differ_even_where_nothing_has_lines(mpi, library, trace, tmp_path, installed):
    program = shutil.copy(solver(mpi), library.parent if installed else tmp_path)
    subprocess.run(["objcopy", "--strip-all", program], check=True)
    record(mpi, library, trace, "library", program=program)
    found = paths(trace)
    assert len(set(found)) == len(ROUND)
    start = "library.c:\\d+ in reduce, from library.c:\\d+," if installed else "lib_norm, called from"
    assert re.fullmatch(start + r" solver\+0x\w+", found[0])


@with_one_mpi
@pytest.mark.parametrize(("line", "sizes"), [("solve", [(8,)]), ("second sum", [(4,)]), ("copy", [])])
def test_a_selector_matches_any_line_of_a_path(mpi, library, trace, line, sizes):
    record(mpi, library, trace, "library", flags=["--payload-only", f"site={at(line)}"])
    assert query(trace, "SELECT total_bytes FROM data") == sizes


@pytest.mark.slow
@pytest.mark.skipif(not OPEN_MPI, reason="Debian's Boost.MPI is built for Open MPI")
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_librarys_headers_are_not_the_users(trace, level):
    source = PROGRAMS / "with_boost.cpp"
    program = OPEN_MPI.compile(source, level, "-lboost_mpi", "-lboost_serialization")
    line = line_of(source, "// sum")
    assert OPEN_MPI.record(trace, 2, program, flags=["--payload-only", f"site={line}"]).returncode == 0
    assert paths(trace) == [f"boost::mpi::all_reduce, called from {line} in main"]
    assert set(paths(trace, "op = 'bcast'")) == {
        f"boost::mpi::broadcast, called from {line_of(source, '// text')} in main"
    }
    assert paths(trace, "op = 'barrier'") == [
        f"boost::mpi::communicator::barrier, called from {line_of(source, '// barrier')} in main"
    ]
    assert query(trace, "SELECT total_bytes FROM data") == [(8,), (8,)]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_a_fortran_path_has_the_modules_names_and_ends_at_the_program(mpi, trace, level):
    source = PROGRAMS / "modules.f90"
    program = mpi.compile(source, level, "-fno-optimize-sibling-calls", "-fno-semantic-interposition")
    assert mpi.record(trace, 1, program).returncode == 0
    inner, outer = line_of(source, "! in total"), line_of(source, "! in the program")
    assert paths(trace) == [
        f"{inner} in norms::total, from {line_of(source, each)}, {outer}" for each in ("! first", "! second")
    ]


def test_fortrans_names_are_readable_without_debug_information(mpi, trace):
    assert mpi.record(trace, 1, mpi.compile(PROGRAMS / "modules.f90", "-g0", "-O0")).returncode == 0
    first, second = paths(trace)
    assert re.fullmatch(r"norms::total\+0x\w+ in modules, from norms::both\+0x\w+, MAIN__\+0x\w+", first)
    assert first != second
