"""numpy.load gives an exported buffer as the program had it."""

from pathlib import Path

import numpy as np
from python_hooks.pythons import labelled, record, record_mpi, torchrun
from support.jobs import MPIS, lockstep

ARRAYS = Path(__file__).with_name("arrays.py")
FULL_DATA = ("--payload", "full")


def compare_exports(trace, folder, count):
    """Returns what the export has remarked on."""
    result = lockstep("export", trace, "--to", "npy", "-o", folder / "exported")
    assert result.returncode == 0, result.stderr
    expected = list(folder.glob("*.npy"))
    assert len(expected) == count
    for path in expected:
        label, rank, role = path.stem.split("-")
        call = labelled(trace, label, int(rank))
        exported = folder / f"exported/rank{rank}-comm{call['comm_id']}-seq{call['seq']}-{call['op']}-{role}.npy"
        np.testing.assert_array_equal(np.load(exported), np.load(path), path.name, strict=True)
    return result.stderr


def test_numpy_s_arrays(trace, tmp_path):
    result = record_mpi(MPIS[0], trace, 2, ARRAYS, "mpi4py", tmp_path, flags=FULL_DATA)
    assert result.returncode in (0, 1), result.stderr
    assert "long double" in compare_exports(trace, tmp_path, 42)


def test_pytorch_s_tensors(trace, tmp_path):
    result = record(trace, *torchrun(2, ARRAYS, "torch", tmp_path), flags=FULL_DATA)
    assert result.returncode == 0, result.stderr
    assert "NumPy has no bfloat16, so it was written as float32" in compare_exports(trace, tmp_path, 16)
