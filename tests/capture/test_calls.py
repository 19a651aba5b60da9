"""What is recorded of each kind of call."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from capture.scenarios import INCLUDE, PROGRAMS, at, build, column, labelled, record, verdicts
from support.jobs import MPIS, PRELOAD, alarms, line_of, query, run

# The guard and the checksums see every call, so a run with both shows that neither disturbs or accuses it.
STRICT = ["--guard", "--payload", "hash"]

# Rank 1 of 3 is the root: count, recv_count, root and reduce_op.
ON_WORLD = {
    "bcast": (2, None, 1, None),
    "gather": (2, 2, 1, None),
    "gatherv": (2, 6, 1, None),
    "scatter": (2, 2, 1, None),
    "scatterv": (6, 2, 1, None),
    "allgather": (2, 2, None, None),
    "allgatherv": (2, 6, None, None),
    "alltoall": (2, 2, None, None),
    "alltoallv": (6, 6, None, None),
    "alltoallw": (6, 6, None, None),
    "allreduce": (2, 2, None, "sum"),
    "reduce_scatter": (6, 2, None, "min"),
    "reduce_scatter_block": (2, 2, None, "prod"),
    "scan": (2, 2, None, "bxor"),
    "reduce": (2, 2, 1, "max"),
    "exscan": (2, 2, None, "sum"),
}
ON_LINE = {
    "neighbor_allgather": (2, 2, None, None),
    "neighbor_allgatherv": (2, 4, None, None),
    "neighbor_alltoall": (2, 2, None, None),
    "neighbor_alltoallv": (4, 4, None, None),
    "neighbor_alltoallw": (4, 4, None, None),
}


@pytest.mark.parametrize(
    "flags",
    [pytest.param(STRICT, marks=pytest.mark.every_mpi), pytest.param([], marks=pytest.mark.slow)],
    ids=["strict", "plain"],
)
def test_every_collective_in_every_form(mpi, trace, flags):
    record(mpi, trace, 3, "every_form", "every_form", flags=flags)
    assert alarms(trace) == []
    widths = 1 if mpi.abi == "openmpi" else 2
    for op, expected in {**ON_WORLD, **ON_LINE}.items():
        forms = [op, f"i{op}", f"{op}_init"] + [f"{op}_start"] * (1 if op == "scatter" else 2)
        site = at("every_form", f"ALL_FORMS({op.capitalize()},")
        sql = "SELECT op, dtype, device, count, recv_count, root, reduce_op FROM calls WHERE rank = 1 AND site = ?"
        assert query(trace, f"{sql} ORDER BY id", site) == [
            (form, "int32", "cpu", *expected) for form in widths * forms
        ]
    numbers = column(trace, "SELECT seq FROM calls WHERE rank = 2 AND comm = 'MPI_COMM_WORLD' ORDER BY id")
    assert numbers == list(range(len(["cart_create", "finalize"]) + 3 + 3 * widths * len(ON_WORLD)))
    assert column(trace, "SELECT count(*) FROM calls WHERE exit_ns IS NULL OR exit_ns < enter_ns") == [0]


@pytest.mark.every_mpi
def test_in_place_calls_and_arguments_that_mean_nothing(mpi, trace):
    record(mpi, trace, 3, "every_form", "in_place", flags=STRICT)
    assert alarms(trace) == []
    sql = "SELECT op FROM calls WHERE rank = ? AND in_place ORDER BY id"
    everywhere = ["allgather", "allgatherv", "alltoall", "allreduce", "reduce_scatter"]
    assert column(trace, sql, 0) == everywhere
    assert column(trace, sql, 1) == ["gather", "gatherv", "scatterv", *everywhere, "reduce"]


def test_a_large_count_is_never_cut_to_an_int(mpi, trace):
    refused = mpi.abi == "openmpi"
    record(mpi, trace, 1, "every_form", "too_large", flags=["--repair"])
    assert column(trace, "SELECT count FROM calls WHERE op = 'allreduce'") == [2**32 + 2]
    assert verdicts(trace) == ([("count_overflow", [0])] if refused else [])


@pytest.mark.every_mpi
def test_communicators_have_one_identity_on_all_ranks(mpi, trace):
    # Open MPI's other topology component hangs in one Dist_graph_create of three.
    record(mpi, trace, 4, "objects", "communicators", flags=STRICT, env={"OMPI_MCA_topo": "basic"})
    assert alarms(trace) == []
    everyone = ["MPI_COMM_WORLD", "dup", "dup_with_info", "idup", "host", "grid", "graph", "dist_graph", "adjacent"]
    expected = {
        **{name: [0, 1, 2, 3] for name in everyone},
        **{name: [3, 0] for name in ["create", "group", "group again"]},
        **{name: [0, 1, 3, 2] for name in ["inter", "inter copy"]},
        **{"odd": [3, 1], "even": [2, 0], "top": [0, 1], "bottom": [2, 3], "merged": [2, 0, 1, 3]},
    }
    for name, ranks in expected.items():
        assert [json.loads(row) for row in column(trace, "SELECT ranks FROM comms WHERE name = ?", name)] == [ranks]
    assert column(trace, "SELECT site FROM comms WHERE name = 'odd'") == [at("objects", '"odd"')]
    calls = "SELECT op FROM calls WHERE rank = 0 AND comm = ? ORDER BY seq"
    assert column(trace, calls, "group") == ["comm_create_group", "barrier", "comm_free"]
    assert column(trace, calls, "MPI_COMM_WORLD")[-2:] == ["barrier", "finalize"]
    assert [labelled(trace, "between groups", "count", rank) for rank in range(4)] == [None, 1, 1, None]


@pytest.mark.every_mpi
def test_files_and_windows_have_their_own_order(mpi, trace, tmp_path):
    record(mpi, trace, 2, "objects", "files_and_windows", tmp_path / "data")
    assert alarms(trace) == []
    on_file = [
        "set_size",
        "set_view",
        "write_at_all",
        "sync",
        "iread_at_all",
        "read_all_begin",
        "read_all_end",
        "close",
    ]
    assert query(trace, "SELECT op, seq FROM calls WHERE rank = 1 ORDER BY id") == [
        ("file_open", 0),
        *[(f"file_{name}", seq) for seq, name in enumerate(on_file)],
        *[("win_allocate_shared", 1), ("win_fence", 0), ("win_free", 1), ("finalize", 2)],
    ]


@pytest.mark.every_mpi
def test_datatypes_give_shape_dtype_and_size(mpi, trace):
    record(mpi, trace, 2, "objects", "datatypes", flags=STRICT)
    assert alarms(trace) == []
    rows = query(trace, "SELECT label, shape, dtype, bytes FROM calls WHERE rank = 1 AND op = 'bcast'")
    assert {label: (json.loads(shape), *rest) for label, shape, *rest in rows} == {
        "contiguous": ([7, 3], "float32", 84),
        "same handle": ([7, 5], "int16", 70),
        "vector": ([3, 2], "float64", 48),
        "hvector": ([3, 2], "uint8", 6),
        "subarray": ([2, 3, 4], "int64", 192),
        "indexed": ([2], "complex128", 288),
        "indexed_block": ([1], "uint32", 24),
        "struct": ([2], "void", 64),
        "darray": ([1], "int32", 24),
        "resized": ([4, 4, 1], "bool", 16),
        "pair": ([3], "void", 36),
    }


def test_a_reused_handle_is_another_communicator(mpi, trace):
    record(mpi, trace, 2, "objects", "reused_handles")
    sql = "SELECT size, seq FROM calls JOIN comms USING (comm_id) WHERE rank = 0 AND op = 'barrier' ORDER BY id"
    assert query(trace, sql) == [(2, 0), (1, 0), (2, 0), (1, 0)]


def test_a_communicator_made_past_the_hooks_is_a_gap(mpi, trace):
    record(mpi, trace, 2, "objects", "unseen_constructor", flags=["--guard"])
    assert [finding["kind"] for finding in alarms(trace)] == ["coverage_gap"]
    assert column(trace, "SELECT count(*) FROM calls WHERE op = 'barrier'") == [2]


@pytest.mark.slow
def test_a_spawned_job_is_another_world_and_a_gap(mpi, trace):
    if mpi.name == "mpich":
        pytest.skip("MPICH cannot spawn over UCX, which Debian builds it with")
    record(mpi, trace, 2, "objects", "spawn", flags=["--guard"], env={"OMPI_MCA_btl": "self,vader,tcp"})
    assert {finding["kind"] for finding in alarms(trace)} == {"coverage_gap"}
    assert column(trace, "SELECT count(*) FROM calls WHERE op = 'barrier' GROUP BY world ORDER BY 1") == [1, 2]


@pytest.mark.every_mpi
def test_sessions_need_no_world(mpi, trace):
    result = mpi.record(trace, 2, build(mpi, "sessions"), flags=["--guard"])
    if result.returncode == 77:
        pytest.skip("this MPI has no sessions")
    assert result.returncode == 0, result.stderr
    ops = column(trace, "SELECT op FROM calls WHERE rank = 1 ORDER BY seq")
    assert ops == ["comm_create_from_group", "allreduce", "comm_free"]
    assert alarms(trace) == []


@pytest.mark.every_mpi
def test_every_wait_and_test_completes_a_call(mpi, trace):
    record(mpi, trace, 2, "requests", "completions", flags=STRICT)
    assert alarms(trace) == []
    calls = query(trace, "SELECT enter_ns, exit_ns FROM calls WHERE rank = 0 AND label != '' ORDER BY id")
    moments = [moment for call in calls for moment in call]
    assert len(calls) == 10 and moments == sorted(moments)
    assert column(trace, "SELECT count(exit_ns) FROM calls WHERE op = 'ibarrier'") == [4]


@pytest.mark.parametrize(
    ("scenario", "kind", "suspects", "seq"),
    [
        ("never_completed", "request_leak", [0, 1], 0),
        ("overlap_with_pending", "buffer_overlap", [1], 3),
        ("overlap_in_one_call", "buffer_overlap", [1], 1),
    ],
)
def test_misused_requests_and_buffers(mpi, trace, scenario, kind, suspects, seq):
    record(mpi, trace, 2, "requests", scenario, succeeds=False)
    assert [(each["kind"], each["suspects"], each["seq"]) for each in alarms(trace)] == [(kind, suspects, seq)]


def test_threads_are_numbered_by_creation(mpi, trace):
    record(mpi, trace, 2, "requests", "threads", flags=["--guard"])
    assert [finding for finding in alarms(trace) if finding["severity"] == "error"] == []
    sql = "SELECT comm, thread, count(exit_ns) FROM calls WHERE op LIKE '%allreduce' GROUP BY 1, 2 ORDER BY 2"
    assert query(trace, sql) == [("first", 1, 400), ("second", 2, 400), ("third", 3, 400)]


@pytest.mark.parametrize("interface", [pytest.param("MPIF_H", marks=pytest.mark.every_mpi), "USE_MPI", "USE_F08"])
def test_fortran_calls_are_recorded_once_with_their_line(mpi, trace, tmp_path, interface):
    if not mpi.fortran:
        pytest.skip("needs a Fortran compiler wrapper")
    source = PROGRAMS / "mixed.F90"
    # The module comes first, since the program uses it.
    others = [PROGRAMS / "barrier_from_c.c", source, "-cpp", f"-D{interface}", "-fallow-argument-mismatch", "-w"]
    program = tmp_path / "mixed"
    subprocess.run(
        [mpi.fortran, "-g", INCLUDE / "lockstep/lockstep.f90", *others, "-o", program], cwd=tmp_path, check=True
    )
    result = mpi.record(trace, 2, program, flags=STRICT)
    assert result.returncode == 0, result.stderr
    assert alarms(trace) == []
    names = ["Allreduce", "Barrier", "Alltoallw", "Comm_split", "Ibcast", "Iscan"]
    expected = [(name.lower(), line_of(source, f"call MPI_{name}(")) for name in names]
    expected.insert(1, ("barrier", at("barrier_from_c", "MPI_Barrier")))
    calls = query(trace, "SELECT op, site FROM calls WHERE rank = 1 AND exit_ns NOT NULL ORDER BY id")
    assert calls[:-2] == expected
    # gfortran 12 writes the wrong line for these two into its debug information.
    assert [(op, site.split(":")[0]) for op, site in calls[-2:]] == [
        ("comm_free", source.name),
        ("finalize", source.name),
    ]
    shape, *rest = labelled(trace, "field", "shape, dtype, in_place")
    assert (json.loads(shape), *rest) == ([3, 4], "float64", 1)
    assert column(trace, "SELECT DISTINCT comm FROM calls WHERE op = 'ibcast'") == ["named in Fortran"]


def symbols(library):
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True)
    return {line.split()[-1].split("@")[0] for line in listing.stdout.splitlines()}


# By the shape of the standard's names, so that it also catches collectives that this project has never heard of.
COLLECTIVE = re.compile(
    r"""mpix?_(
        i?(neighbor_\w+|all\w*(gather|toall|reduce)\w*|barrier|bcast)
      | i?(gatherv?|scatterv?|reduce|reduce_scatter\w*|(ex)?scan)
      | comm_(i?dup(_with_info)?|create|create_(from_)?group|split\w*)
      | comm_(spawn\w*|accept|connect|disconnect|free|set_info|i?shrink|i?agree)
      | intercomm_\w+ | (cart|graph|dist_graph)_create\w* | cart_sub | finalize
      | file_(open|close|sync|preallocate|seek_shared|set_(size|info|view|atomicity)|\w+_(all|ordered)(_begin|_end)?)
      | win_(create|create_dynamic|allocate\w*|fence|free|set_info)
    )(_init)?(_c|_|_f08_|_f08ts_|_f08_large_|_f08ts_large_)?""",
    re.IGNORECASE | re.VERBOSE,
)


@pytest.mark.every_mpi
def test_the_hooks_cover_every_collective_that_the_library_exports(mpi, tmp_path):
    source = tmp_path / "uses_f08.f90"
    source.write_text("use mpi_f08\ncall MPI_Init()\nend\n")
    # The newer ones have no such module for gfortran. Intel's wrapper for C links its Fortran library too.
    linked = run(["ldd", mpi.compile(source) if mpi in MPIS else build(mpi, "sessions")]).stdout
    libraries = [path for path in re.findall(r"=> (\S+)", linked) if Path(path).name.startswith("libmpi")]
    # C's spelling and the one that Fortran compilers use; the libraries add aliases for others.
    spelled = re.compile(r"MPIX?_[A-Z][a-z]\w*(?<!_f)(?<!_f08)|mpix?_\w+[^_]_")
    exported = {name for path in libraries for name in symbols(path) if spelled.fullmatch(name)}
    collectives = {name for name in exported if COLLECTIVE.fullmatch(name)}
    assert "MPI_Ineighbor_alltoallw" in collectives
    assert {"mpi_file_write_at_all_end_", "mpi_barrier_f08_"} <= collectives or mpi not in MPIS
    assert collectives - symbols(PRELOAD) == set()


def test_the_library_exports_only_hooks_and_needs_only_the_c_library():
    hook = re.compile(
        r"(P?MPIX?_|mpix?_|nccl|lockstep_)\w+|(quick)?_[eE]xit|\w*signal|sig(action|altstack|set)|__gmon_start__"
    )
    assert [name for name in symbols(PRELOAD) if not hook.fullmatch(name)] == []
    needed = re.findall(r"NEEDED +(lib\w+)", run(["objdump", "-p", PRELOAD]).stdout)
    assert set(needed) <= {"libc", "libm", "libgcc_s", "libdl", "libpthread"}
