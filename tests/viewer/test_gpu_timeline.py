"""The Timeline of jobs on the stand-in for NCCL."""

from nccl.gpus import STAND_IN, succeeds


def test_time_in_the_queue_is_told_from_time_on_the_gpu(open_viewer, tmp_path):
    trace = tmp_path / "slow.db"
    succeeds(STAND_IN.run(trace, STAND_IN.job("linked", "slow_kernel", (1, 1))))
    viewer = open_viewer(trace, "--tab", "timeline")
    frame = viewer.until(lambda frame: frame.all("queued") and frame.says("queued on the GPU"), busy="")
    # A kernel holds up rank 1's stream for 0.4 s, while rank 0's call has started and waits for it.
    running = [each for each in frame.all("call", "Allgather") if frame.lane_of(each) == "rank 0"]
    held_up = [
        each
        for each in frame.all("queued", "Allgather")
        if frame.lane_of(each) == "rank 1" and any(call.left < each.centre[0] < call.right for call in running)
    ]
    viewer.point(*max(held_up, key=lambda each: each.right - each.left).centre)
    viewer.sees("before the GPU started it")


def test_a_call_behind_a_hang_is_shown_as_queued(open_viewer, tmp_path):
    trace = tmp_path / "hang.db"
    STAND_IN.run(trace, STAND_IN.job("linked", "count", (8, 8)), "--hang-after", 2, "--on-hang", "kill")
    viewer = open_viewer(trace, "--tab", "timeline")
    viewer.until(lambda frame: frame.all("open"), busy="")
    viewer.keys("f")
    frame = viewer.until(lambda frame: frame.all("queued") and frame.all("unstarted") and frame.says("more queued"))
    for lane in ("rank 0", "rank 1"):
        (stuck,) = {each for each in frame.all("open") if frame.lane_of(each) == lane}
        behind = [each for each in frame.all("unstarted") if frame.lane_of(each) == lane]
        assert behind and all(each.left >= stuck.right for each in behind)
        assert any(
            (wait.left, wait.top, wait.right) == (stuck.left, stuck.top, stuck.right) for wait in frame.all("waiting")
        )

    viewer.keys("1")
    frame = viewer.until(lambda frame: frame.all("unstarted"), view="Aligned")
    assert all(cell.left > frame.all("fault")[0].right for cell in frame.all("unstarted")) and frame.says("queued")

    viewer.keys("5")
    frame = viewer.until(lambda frame: frame.all("moment"))
    assert frame.texts("text").count("waiting") == 2 and len(frame.all("text", "#11 on ")) >= 2
