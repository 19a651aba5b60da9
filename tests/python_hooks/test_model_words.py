"""Steps, modules, parameters and groups of PyTorch programs that have no annotation."""

import csv
import io
import sys

import pytest
from python_hooks.pythons import ENVIRONMENT, PROGRAMS, TORCH_LIMIT_S, calls, labelled, record, summary
from support.jobs import alarms, line_of, lockstep, query, run

MODELS = PROGRAMS / "torch_models.py"
FAULTS = PROGRAMS / "torch_model_faults.py"
COMPILED = PROGRAMS / "torch_model_compiled.py"
KILL_WHEN_HUNG = ["--hang-after", "3", "--on-hang", "kill"]


@pytest.fixture(scope="module")
def correct(tmp_path_factory):
    trace = tmp_path_factory.mktemp("models") / "job.db"
    result = record(
        trace, MODELS, "steps", "buckets", "copies", "gradients_that_come_late_or_never", "shards", "groups"
    )
    assert result.returncode == 0, result.stderr
    return trace


def on_group(trace, description, op, rank=0):
    where = "comm_id IN (SELECT comm_id FROM comms WHERE description = ?) AND op = ? AND rank = ?"
    return calls(trace, where, description, op, rank)


def modules(trace, description, op, rank=0):
    return [call["module"] for call in on_group(trace, description, op, rank)]


def test_correct_training_raises_no_alarm(correct):
    assert alarms(correct) == []


def test_each_update_of_the_model_ends_one_step(correct):
    labels = ["before", "plain", "derived", "wrapped", "side by side", "in turn"]
    for rank in (0, 1):
        assert [labelled(correct, label, rank)["step"] for label in labels] == [0, 2, 4, 6, 8, 10]


def test_an_optimizers_own_calls_belong_to_the_step_that_it_ends(correct):
    assert {call["step"] for call in on_group(correct, "zero", "ibcast")} == {4, 5}


def test_the_programs_first_mark_takes_over_from_the_optimizer(correct):
    assert labelled(correct, "marked")["step"] == 13
    assert query(correct, "SELECT max(step) FROM calls") == [(13,)]


def test_buckets_name_their_parameters_before_and_after_ddp_rebuilds_them(correct):
    first, *rebuilt = modules(correct, "small", "allreduce")
    assert first == "a.weight, a.bias, b.weight, b.bias"
    assert sorted(rebuilt) == ["a.bias", "a.weight", "b.bias", "b.weight"]
    for call in on_group(correct, "small", "allreduce")[1:]:
        assert call["count"] == (16 if call["module"].endswith("weight") else 4)


def test_the_hooks_leave_ddps_own_calls_as_they_are(correct):
    assert {call["op"] for call in calls(correct, "comm = ?", on_group(correct, "small", "allreduce")[0]["comm"])} == {
        "allgather",
        "bcast",
        "allreduce",
    }


def test_models_of_one_size_keep_their_own_names(correct):
    assert modules(correct, "twins", "allreduce") == ["second.weight, second.bias", "first.weight, first.bias"]


def test_a_communication_hook_and_a_copy_keep_the_names(correct):
    assert {name for text in modules(correct, "compressed", "iallreduce") for name in text.split(", ")} == {
        "narrow.weight",
        "narrow.bias",
    }
    assert labelled(correct, "copy")["module"] == "copied.weight, copied.bias"


@pytest.mark.parametrize("description", ["alike", "wrapped"])
def test_fsdp_names_the_module_of_each_call(correct, description):
    assert [name for name in modules(correct, description, "allgather") if name][:4] == ["a", "b", "b", "a"]
    assert sorted(modules(correct, description, "reduce_scatter")) == ["a", "a", "b", "b"]


def test_ranks_may_name_their_modules_differently(correct):
    assert [modules(correct, "renamed", "allgather", rank)[0] for rank in (0, 1)] == ["b", "a"]


def test_groups_keep_their_names_and_show_their_descriptions(correct):
    assert query(correct, "SELECT description FROM comms WHERE name = 'default_pg'") == [(None,)]
    (call,) = on_group(correct, "mesh_dp", "allreduce")
    assert call["seq"] == 0 and call["comm"].startswith("pg_")
    assert f"mesh_dp ({call['comm']})" in lockstep("show", correct, "--comm", call["comm"]).stdout


def test_the_listing_and_the_export_show_module_and_step(correct):
    call = on_group(correct, "twins", "allreduce")[0]
    listing = lockstep("show", correct, "--comm", call["comm"], "--seq", call["seq"]).stdout
    assert "step 13" in listing and "second.weight, second.bias" in listing
    rows = csv.DictReader(io.StringIO(lockstep("export", correct, "--to", "csv").stdout))
    (row,) = [row for row in rows if row["id"] == str(call["id"])]
    assert (row["module"], row["step"]) == (call["module"], "13")


def first_finding(trace, fault):
    record(trace, FAULTS, fault, flags=KILL_WHEN_HUNG)
    findings = alarms(trace)
    assert len(findings) == 1, findings
    assert findings[0]["message"] in lockstep("check", trace).stdout
    return findings[0]


@pytest.mark.parametrize("fault", ["skipped_layer", pytest.param("skipped_wrapped_layer", marks=pytest.mark.slow)])
def test_a_skipped_layer_is_named_with_its_step(trace, fault):
    finding = first_finding(trace, fault)
    assert summary([finding]) == [("missing_rank", "error", [1])]
    assert finding["message"].startswith("Rank 1 skipped `layers.1` in step 2.")
    assert finding["title"].endswith("(FSDP's weights of layers.1, step 2)")
    assert finding["step"] == 2
    assert [group["module"] for group in finding["groups"]] == ["layers.1", "layers.2"]


@pytest.mark.slow
def test_different_modules_of_one_size_are_a_call_mismatch(trace):
    finding = first_finding(trace, "other_layer")
    assert (finding["kind"], finding["step"], finding["repeats"]) == ("call_mismatch", 2, 0)
    assert "Rank 0 ran `layers.0` in step 2; rank 1 ran `layers.2`" in finding["message"]


@pytest.mark.slow
def test_the_guard_stops_before_the_weights_are_mixed(trace):
    result = record(trace, FAULTS, "other_layer", flags=["--guard"])
    assert "call mismatch in Allgather" in result.stderr
    assert (alarms(trace)[0]["kind"], alarms(trace)[0]["step"]) == ("call_mismatch", 2)
    assert query(trace, "SELECT max(step) FROM calls") == [(2,)]


@pytest.mark.slow
def test_fsdp_must_reduce_the_same_parameters(trace):
    finding = first_finding(trace, "other_gradients")
    assert finding["kind"] == "call_mismatch"
    assert "`layers.1.weight` got no gradient on rank 1 in step 2" in finding["message"]


@pytest.mark.parametrize(
    "fault", ["unused_layer", pytest.param("unused_layer_until_the_next_pass", marks=pytest.mark.slow)]
)
def test_an_unused_parameter_is_named(trace, fault):
    finding = first_finding(trace, fault)
    assert (finding["severity"], finding["suspects"]) == ("error", [1])
    assert finding["message"].startswith("`layers.1.weight` got no gradient on rank 1 in step 2")
    assert "find_unused_parameters" in finding["help"]


def test_a_group_that_only_its_members_make_is_a_mismatch(trace):
    finding = first_finding(trace, "skipped_group")
    assert summary([finding]) == [("group_mismatch", "error", [1])]
    assert finding["site"] == line_of(FAULTS, "# for rank 0 only")
    # The mixed-up groups share their keys in the store, so gloo may let rank 1 through to its barrier.
    assert {call["op"] for call in calls(trace)} <= {"barrier"}


@pytest.mark.slow
def test_a_member_that_goes_past_new_group_has_skipped_it(trace):
    finding = first_finding(trace, "skipped_last_group")
    assert summary([finding]) == [("missing_rank", "error", [1])]
    assert (finding["op"], finding["site"]) == ("new_group", line_of(FAULTS, "# without rank 1"))


@pytest.mark.slow
def test_a_new_group_that_times_out_blames_the_absent_member(trace):
    finding = first_finding(trace, "late_for_group")
    assert summary([finding]) == [("missing_rank", "error", [1])]
    assert finding["site"] == line_of(FAULTS, "# in vain")


@pytest.mark.slow
def test_compiled_training_keeps_its_graphs_and_has_steps(trace):
    untraced = run([sys.executable, COMPILED], env=ENVIRONMENT, timeout=TORCH_LIMIT_S)
    assert untraced.returncode == 0, untraced.stderr
    traced = record(trace, COMPILED)
    assert (traced.returncode, traced.stdout) == (0, untraced.stdout), traced.stderr
    assert [call["step"] for call in calls(trace, "rank = 0 AND op = 'barrier'")] == [1, 2, 3, 4, 5, 6]
    named = {call["module"] for call in calls(trace)}
    assert {"0", "1", "0.weight, 0.bias, 1.0.weight, 1.0.bias"} <= named
    assert alarms(trace) == []
