"""The programs and expectations of tests/nccl, on a real GPU and a real NCCL."""

import pytest
from nccl import test_calls, test_correct_jobs, test_hangs, test_messages, test_stand_in, test_times
from nccl.gpus import IN_STEP, ODD_RANK_AHEAD, OTHERS_AHEAD

FOUR_RANKS = (8, 1, 4, 1)

# These show whether the stand-in is true to NCCL.
test_order_of_events = test_stand_in.test_a_call_s_events_come_in_nccl_s_order_and_on_its_threads
test_events_of_a_replay = test_stand_in.test_a_replay_has_tasks_on_another_thread_and_no_events_at_the_api
test_calls_without_events = test_stand_in.test_count_zero_and_one_rank_have_no_events

test_every_collective = test_calls.test_every_collective_is_recorded_once
test_kinds_of_memory = test_calls.test_device_pinned_and_managed_memory_are_told_apart
test_a_refused_call = test_calls.test_an_error_reaches_the_program_and_the_report
test_splits_and_shrinks = test_calls.test_splits_and_shrinks_make_communicators_of_their_own
test_one_process_with_every_rank = test_calls.test_one_process_may_own_every_rank
test_a_user_s_profiler = test_correct_jobs.test_a_user_s_own_profiler_is_left_alone


def test_the_gpu_s_times(gpu, trace):
    test_times.check_times(gpu, trace)


@pytest.mark.parametrize("scenario", test_correct_jobs.ODDITIES)
def test_a_legal_oddity_in_c(gpu, trace, scenario):
    assert test_correct_jobs.check_silent(gpu, trace, gpu.job("linked", scenario, (1, 8))) == 2


@pytest.mark.parametrize("scenario", ["two_streams", "graph"])
def test_a_legal_oddity_in_pytorch(gpu, trace, scenario):
    test_correct_jobs.test_a_legal_oddity_in_pytorch(gpu, trace, scenario)


@pytest.mark.parametrize(
    ("driver", "scenario", "periods"),
    [
        ("linked", "count", FOUR_RANKS),
        ("linked", "skip", ODD_RANK_AHEAD),
        ("linked", "crossed", IN_STEP),
        ("linked", "absent", OTHERS_AHEAD),
        ("linked", "gone", IN_STEP),
        ("linked", "stuck", ODD_RANK_AHEAD),
        ("dlsym", "crossed", OTHERS_AHEAD),
    ],
    ids=test_hangs.name_of,
)
def test_a_hang_in_c(gpu, background, trace, driver, scenario, periods):
    test_hangs.check_native_hang(gpu, background, trace, driver, scenario, periods)


@pytest.mark.parametrize("scenario", ["count", "skip", "crossed", "absent", "stuck"])
def test_a_hang_in_pytorch(gpu, background, trace, scenario):
    test_hangs.check_torch_hang(gpu, background, trace, scenario, OTHERS_AHEAD)


@pytest.mark.parametrize("driver", ["linked", "dlsym", "torch"])
def test_messages_of_a_pipeline(gpu, trace, driver):
    test_messages.test_every_message_is_recorded_once_and_followed_to_its_end(gpu, trace, driver, "v5")


@pytest.mark.parametrize("scenario", ["pipe_empty", "pipe_to_oneself", "pipe_graph"])
def test_a_legal_oddity_of_messages(gpu, trace, scenario):
    test_messages.test_a_legal_oddity(gpu, trace, "linked", "v5", scenario)


def test_messages_that_differ(gpu, trace):
    test_messages.test_ends_that_differ_are_shown_with_both_lines(gpu, trace, "linked", "v5", "pipe_type")


def test_a_deadlock_of_receives(gpu, background, trace):
    test_messages.test_a_deadlock_tells_what_each_rank_sent_and_waits_for(
        gpu, background, trace, "linked", "v5", "expire"
    )


def test_on_hang_kill(gpu, trace):
    test_hangs.test_on_hang_kill_ends_a_proven_hang(gpu, trace, "ctypes", "count", "v5")
