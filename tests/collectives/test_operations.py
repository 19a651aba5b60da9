"""The corrected collectives in real jobs, without the tracer."""

import os
import re
import sys

import pytest
from support.jobs import BUILD, FULL, run

# 910 cases put every dtype and op through every operation once. Each rank count starts from its own seed.
CASES = int(os.environ.get("LOCKSTEP_COLLECTIVES_CASES", 910))


def case_names(programs):
    return re.findall(r"@case\ndef (\w+)", (programs.folder / "behaviours.py").read_text())


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 5])
def test_random_calls_match_a_serial_reference(programs, mpi, ranks):
    cases = CASES if FULL or ranks <= 3 else CASES // 3
    output = programs.output_of(mpi.command(ranks, *programs.python("properties"), cases))
    assert f"{cases} cases passed on {ranks} ranks" in output


@pytest.mark.slow
def test_random_calls_over_a_torch_process_group(programs):
    output = programs.output_of([*programs.torchrun(3, programs.folder / "properties.py"), 260, "host", "torch"])
    assert "260 cases passed on 3 ranks" in output


def test_errors_groups_and_kinds_of_arrays(programs, mpi):
    output = programs.output_of(
        mpi.command(3, sys.executable, "-m", "mpi4py", programs.folder / "behaviours.py", "mpi4py"), mpi=mpi
    )
    assert output.split() == [*case_names(programs), "with_mpi4py"]


def test_errors_groups_and_kinds_of_arrays_with_torch_and_no_mpi(programs):
    output = programs.output_of([*programs.torchrun(3, programs.folder / "behaviours.py"), "torch"])
    assert output.split() == [*case_names(programs), "with_torch"]


def test_cpp_api(programs, mpi):
    assert programs.output_of(mpi.command(3, programs.native("cpp_api", mpi))).count("[  PASSED  ]") == 3


@pytest.mark.every_mpi(abi="mpiabi")
def test_c_api(programs, mpi):
    assert (
        programs.output_of(mpi.command(3, programs.native("c_api", mpi), "errors"), mpi=mpi).count("right on rank") == 3
    )


def test_python_needs_no_numpy_and_loads_no_mpi_until_the_first_call(programs, mpi):
    script = """if True:
        import array
        from lockstep import collectives as lc
        assert "libmpi" not in open("/proc/self/maps").read()
        print(lc.all_gather(array.array("d", [lc.world().rank])).tolist())
    """
    assert programs.output_of(mpi.command(2, sys.executable, "-S", "-c", script)).count("[0.0, 1.0]") == 2


def test_an_uncaught_exception_on_one_rank_ends_the_job(programs, mpi):
    script = "from lockstep import collectives as lc; 1 / lc.world().rank; lc.agree(0)"
    job = run(mpi.command(2, sys.executable, "-c", script), env=programs.environment())
    assert job.returncode != 0 and "ZeroDivisionError" in job.stderr


def test_the_library_links_neither_mpi_nor_cuda():
    needed = run(["ldd", BUILD / "lib/liblockstep_collectives.so"]).stdout
    assert "libc.so" in needed and "libmpi" not in needed and "libcuda" not in needed


@pytest.mark.slow
def test_over_2_to_the_31_elements(programs, mpi):
    assert programs.output_of(mpi.command(2, *programs.python("huge"))).count("right") == 2
