"""SQL, stats and the exports have the GPU's times, or say that they have none."""

import csv
import io
import json

import pytest
from nccl.gpus import release, succeeds
from python_hooks.pythons import calls
from support.jobs import LOCKSTEP, output_of, query

# A kernel holds up rank 1's stream for twice this long, from when both hosts have queued step 3.
HELD_UP_NS = 200_000_000


def check_times(gpu, trace, **env):
    succeeds(gpu.run(trace, gpu.job("linked", "slow_kernel", (1, 1), **env)))
    waiting, late = (calls(trace, "rank = ? AND op = 'allgather'", rank)[3] for rank in (0, 1))
    assert late["started_ns"] - late["exit_ns"] > HELD_UP_NS
    assert waiting["finished_ns"] - max(waiting["started_ns"], waiting["exit_ns"]) > HELD_UP_NS
    # The GPU's clock is seconds away from the host's.
    end_ns = max(call["finished_ns"] or call["exit_ns"] for call in calls(trace))
    stats = json.loads(output_of(LOCKSTEP, "stats", trace, "--json"))
    assert end_ns <= stats["span_ns"] + HELD_UP_NS
    disordered = "count > 0 AND NOT coalesce(enter_ns <= started_ns AND started_ns <= finished_ns, 0)"
    assert calls(trace, disordered) == []

    (gathers,) = [each for each in stats["operations"] if each["name"] == "Allgather"]
    assert min(gathers["longest_ns"], gathers["waiting_ns"], gathers["total_ns"]) > HELD_UP_NS

    rows = csv.DictReader(io.StringIO(output_of(LOCKSTEP, "export", trace, "--to", "csv")))
    (row,) = [row for row in rows if row["id"] == str(waiting["id"])]
    assert (int(row["started_ns"]), int(row["finished_ns"])) == (waiting["started_ns"], waiting["finished_ns"])

    events = json.loads(output_of(LOCKSTEP, "export", trace, "--to", "perfetto"))["traceEvents"]
    spans = [each for each in events if each.get("cat") == "gpu" and each["name"] == "Allgather"]
    start, end = [each["ts"] for each in spans if each["pid"] == spans[0]["pid"]][6:8]
    assert 1000 * (end - start) == pytest.approx(waiting["finished_ns"] - waiting["started_ns"], abs=2)


@pytest.mark.parametrize("interface", ["v3", "v4", "v5", "v6"])
def test_a_wait_on_the_gpu_shows_everywhere(gpu, trace, interface):
    check_times(gpu, trace, **release(interface))


def test_a_kernel_s_time_is_the_gpu_s_own_and_not_the_proxy_thread_s(gpu, trace):
    lag_ms = 20
    succeeds(gpu.run(trace, gpu.job("linked", "clean", (1, 1), STAND_IN_PROXY_LAG_MS=lag_ms)))
    ((shortest_ns,),) = query(trace, "SELECT min(finished_ns - started_ns) FROM calls WHERE finished_ns > started_ns")
    assert shortest_ns < lag_ms * 1_000_000


def test_without_the_plugin_there_are_no_times_and_stats_says_so(gpu, trace):
    succeeds(gpu.run(trace, gpu.job("linked", "slow_kernel", (1, 1), **release("none"))))
    assert query(trace, "SELECT count(started_ns), count(finished_ns) FROM calls") == [(0, 0)]
    assert "no GPU times" in output_of(LOCKSTEP, "stats", trace)
