"""How much the hooks see of Horovod, JAX and TensorFlow.

`lockstep doctor` runs this file in the job's Python, with the job's script as its argument. It imports no stack, and
prints lines that begin with "fact" or "problem". What goes unseen is a problem if the script uses it.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

# The oldest and the newest release whose private names the hooks know.
_VERSIONS = {"horovod": ((0, 28), (0, 28)), "jax": ((0, 8), (0, 10))}
_SEEN = {
    "horovod": "its calls from PyTorch and from eager TensorFlow are traced",
    "jax": "its collectives between processes are traced on CPUs, and on GPUs only as NCCL's",
    "tensorflow": "its tensors are traced in mpi4py's calls",
}
# A package, the words by which a script uses it so, and what is lost.
_UNSEEN = (
    ("horovod", r"horovod\.(tensorflow|keras)", "Horovod's calls inside a TensorFlow graph go untraced"),
    ("horovod", r"horovod\.mxnet", "Horovod's calls from MXNet are seen only as the MPI or NCCL calls beneath them"),
    ("horovod", r"(horovod[\w.]*|hvd)\.elastic", "elastic Horovod goes untraced"),
    (
        "tensorflow",
        r"MultiWorkerMirroredStrategy|dtensor",
        "TensorFlow's own collectives, as in MultiWorkerMirroredStrategy and DTensor, go untraced",
    ),
)


def version_fault(package: str, version: str) -> str | None:
    if package not in _VERSIONS:
        return None
    oldest, newest = _VERSIONS[package]
    if oldest <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= newest:
        return None
    known = " to ".join(".".join(map(str, each)) for each in sorted({oldest, newest}))
    return f"the hooks know only {package} {known}"


def _installed_version(package: str) -> str | None:
    from importlib import metadata, util

    if util.find_spec(package) is None:
        return None
    for name in (package, f"{package}-cpu", f"{package}-gpu"):
        for distribution in metadata.distributions(name=name):
            return distribution.version
    return "of an unknown version"


def _lines(script: str) -> Iterator[str]:
    for package, seen in _SEEN.items():
        version = _installed_version(package)
        if version is None:
            continue
        if fault := version_fault(package, version):
            kind = "problem" if re.search(rf"^\s*(import|from)\b.*\b{package}\b", script, re.MULTILINE) else "fact"
            yield f"{kind} The collectives of {package} {version} go untraced, because {fault}."
            continue
        yield f"fact {package} {version}: {seen}"
        for owner, words, loss in _UNSEEN:
            if owner == package:
                yield f"problem {loss[0].upper()}{loss[1:]}." if re.search(words, script) else f"fact {loss}"


def _code_in(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return re.sub(r"(?m)^\s*#.*", "", file.read())
    except OSError:
        return ""


if __name__ == "__main__":
    for line in _lines("\n".join(map(_code_in, sys.argv[1:]))):
        print(line)
