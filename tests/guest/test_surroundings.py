"""A program finds the same surroundings with and without Lockstep, but for what docs/recording.md lists."""

import re
from collections import Counter

import pytest
from guest.habits import build, hook_names, preload
from support.jobs import LOCKSTEP, ROOT, check, output_of

MANUAL = (ROOT / "docs/recording.md").read_text().partition("## What a job can notice")[2].partition("\n## ")[0]


def is_listed(line):
    if variable := re.fullmatch(r"variable (LOCKSTEP_|OMPI_MCA_mca_base_env_list|\w+)\w*", line):
        return f"`{variable[1]}" in MANUAL
    return line == "thread" or re.fullmatch(r"descriptor \d{3,}: the spool", line)


@pytest.mark.parametrize("way", ["preload", "run", "network file system"])
def test_only_listed_differences_show(mpi, trace, way):
    names = trace.with_name("names")
    names.write_text("\n".join(hook_names()))
    job = mpi.command(1, build(mpi, "surroundings"), names)
    alone = Counter(output_of(*job, cwd=trace.parent).splitlines())
    if way == "run":
        output = output_of(LOCKSTEP, "run", "-o", trace, "--", *job, cwd=trace.parent)
    else:
        mode = "map" if way == "preload" else "write"
        output = output_of(*job, cwd=trace.parent, env=preload(trace, LOCKSTEP_SPOOL_MODE=mode))
    traced = Counter(output.splitlines())
    assert trace.exists()
    assert check(trace)["calls"] == 5
    assert {"symbol MPI_Barrier: 1, error 0", "symbol ncclAllReduce: 0, error 1", "sleep: 0"} <= set(alone)
    assert alone - traced == Counter()
    assert [line for line in traced - alone if not is_listed(line)] == []
    assert (traced - alone)["thread"] == 2
