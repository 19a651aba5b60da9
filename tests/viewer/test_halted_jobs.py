"""The real window on jobs that failed, were killed or stand still: what it opens on, and the Hang and Stacks views."""

from pathlib import Path

from nccl.gpus import STAND_IN
from support import jobs
from support.window import GENERATOR

STORIES = Path(__file__).with_name("stories.c")
CRASH, BARRIER, SLEEP = (jobs.line_of(STORIES, mark) for mark in ("the crash", "the last barrier", "sleep(600)"))
EXIT, RING = (jobs.line_of(STORIES, mark) for mark in ("the early exit", "the ring"))
FETCH, CALLER = (jobs.line_of(STORIES.with_name("solver.c"), mark) for mark in ("the fetch", "the caller"))


def words_in(frame, area):
    inside = [text for text in frame.all("text") if area.left <= text.left < area.right]
    return " ".join(text.text for text in inside if area.top <= text.top and text.bottom <= area.bottom)


def test_a_crash_opens_on_its_stack_and_its_source(open_viewer, recorded):
    viewer = open_viewer(recorded("crash"))
    frame = viewer.until(lambda frame: frame.all("line", CRASH), view="Stacks", rank=2, finding=1)
    assert words_in(frame, frame.all("banner")[0]) == f"The job failed Rank 2 at {CRASH} in main crashed with SIGSEGV"
    assert frame.texts("place") == ["crashed with SIGSEGV"]
    assert frame.texts("branch")[0] == "rank 2"
    assert frame.texts("stack frame")[0] == f"{CRASH} in main"

    viewer.keys("3")
    assert viewer.until(view="Hang").texts("crowd")[0] == "rank 2: failed"


def test_a_job_that_failed_without_a_finding_opens_on_the_rank_that_did(open_viewer, recorded):
    frame = open_viewer(recorded("bad_status")).until(lambda frame: frame.all("place"), rank=2, call="")
    banner = words_in(frame, frame.all("banner")[0])
    assert banner.startswith("The job failed") and "Rank 2" in banner and ": exited with status 1" in banner
    assert not frame.says("No faults") and not frame.all("banner", "clear")


def test_a_rank_that_leaves_before_its_first_collective_is_shown_at_its_exit(open_viewer, recorded):
    viewer = open_viewer(recorded("early_exit"))
    frame = viewer.until(lambda frame: frame.all("line", EXIT), rank=2, finding=1)
    assert frame.texts("place") == ["exited with status 3"]
    viewer.press("Show the call that it missed")
    viewer.until(lambda frame: frame.all("line", BARRIER))
    viewer.press(f"{EXIT} in main", "text")
    viewer.until(lambda frame: frame.all("line", EXIT), rank=2)


def test_a_deadlock_of_seven_ranks_is_in_view_whole_and_has_one_line(open_viewer, trace):
    mpi = jobs.MPIS[0]
    job = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *mpi.command(8, mpi.compile(STORIES), "ring")])
    try:
        viewer = open_viewer("--wait", trace, "--tab", "hang")
        viewer.until(lambda frame: len(frame.all("cycle")) == 7 and frame.says("waits for ranks 0-6"), finding=1)
    finally:
        jobs.kill(job)
        jobs.finish(job)
    frame = viewer.until(lambda frame: frame.all("line") and not frame.all("banner", "standstill"), running="no")
    for rank in range(7):
        (card,) = frame.all("crowd", f"rank {rank}:")
        assert f"from rank {(rank + 1) % 7} with tag {100 + rank} at {RING}" in words_in(frame, card)
    assert frame.texts("arrow") == ["7 > 0"] and len(frame.all("line", RING)) == 1
    assert frame.says(f"Ranks 0-6 at {RING}")
    viewer.keys("6")
    viewer.until(lambda frame: frame.says("8 ranks at 2 places") and "in Recv" in frame.texts("text"))


def test_ranks_whose_gpus_hang_in_one_call_are_linked_and_their_hosts_stacks_have_source(open_viewer, trace):
    job = STAND_IN.job("linked", "count", (8, 8))
    STAND_IN.run(trace, job, "--hang-after", 2, "--on-hang", "kill")
    viewer = open_viewer(trace, "--tab", "hang")
    frame = viewer.until(lambda frame: frame.all("meeting"))
    assert sorted(words_in(frame, card).split("on the GPU, with ")[1].split()[0] for card in frame.all("crowd")) == [
        "float32[1000]",
        "float32[777]",
    ]
    assert frame.texts("text").count("both:") == len(frame.all("text", " in queue_step, from")) == 1
    viewer.keys("6")
    host = viewer.until(lambda frame: frame.all("leaf", "on the GPU")).all("stack frame", "in synchronise")[0]
    viewer.click(host)
    viewer.until(lambda frame: host.text in frame.texts("frame") and frame.says("Its GPU is in Allreduce"))


def test_a_job_that_is_killed_at_work_is_shown_where_it_ended(open_viewer, live_job, trace):
    viewer = open_viewer("--wait", trace)
    job, _ = live_job("plain", trace)
    viewer.until(lambda frame: int(frame.state.get("calls", 0)) > 40)
    jobs.kill(job)
    frame = viewer.until(lambda frame: frame.all("place") or frame.all("column"), running="no")
    assert not frame.all("banner", "clear") and "#0 " not in frame.state["call"]


def test_the_hang_view_blames_the_rank_that_the_banner_does(open_viewer, recorded):
    frame = open_viewer(recorded("short_batch"), "--tab", "hang").until(view="Hang")
    assert frame.texts("crowd")[0] == "rank 2: at fault"
    assert frame.says("Rank 2 went wrong first: count mismatch in Allreduce #38")
    assert not frame.all("crowd", "absent") and not frame.says(" 0 ns")


def test_a_click_on_a_rank_in_a_receive_shows_that_wait_and_no_word_is_cut_off(open_viewer, solved):
    viewer = open_viewer(solved("wait"), "--size", "900x720")
    frame = viewer.until(lambda frame: frame.all("cycle"), view="Hang")
    (card,) = frame.all("crowd", "rank 1:")
    assert "for a message from rank 0 with tag 4711" in words_in(frame, card)
    assert f"VectorGhostValueFromTheNeighbouringRank,calledfrom{FETCH}" in words_in(frame, card).replace(" ", "")
    assert "…" not in words_in(frame, card)

    viewer.click(card)
    frame = viewer.until(lambda frame: frame.all("line", FETCH), rank=1, call="")
    assert frame.texts("place") == ["in Recv, for a message from rank 0 with tag 4711"]
    viewer.press(f"{CALLER} in main", "frame")
    viewer.until(lambda frame: frame.all("line", CALLER))

    viewer.keys("1")
    viewer.until(lambda frame: frame.all("ending", "in Recv"))
    viewer.press("rank 0", "lane")
    viewer.until(lambda frame: frame.all("column") and not frame.all("place"), rank=0)
    viewer.press("rank 1", "lane")
    viewer.until(lambda frame: frame.all("line", FETCH), rank=1)


def test_stacks_are_taken_afresh_and_a_standing_job_opens_on_the_rank_that_stalls(open_viewer, live_job, trace):
    viewer = open_viewer("--wait", trace, "--tab", "stacks")
    _, gate = live_job("absent", trace)
    viewer.until(lambda frame: frame.all("leaf", "sleep") and frame.all("stack frame", "in work_until"))

    def shows_the_stall(frame):
        settled = frame.all("banner", "standstill") and not frame.all("stack frame", "work_until")
        return settled and frame.texts("branch")[:2] == ["rank 1", "ranks 0,2-3"] and frame.all("leaf", "sleeping")

    gate.touch()
    frame = viewer.until(lambda frame: shows_the_stall(frame) and frame.all("stack frame", SLEEP))
    viewer.click(frame.all("stack frame", BARRIER)[0])
    viewer.until(lambda frame: frame.all("line", BARRIER) and frame.all("place", "in Barrier"))
    viewer.keys("ctrl+q")
    assert jobs.finish(viewer.process).returncode == 0

    viewer = open_viewer(trace)
    frame = viewer.until(lambda frame: frame.all("line", SLEEP) and frame.all("place", "sleeping"), view="Hang", rank=1)
    assert frame.says("The others wait for rank 1.")
    assert not frame.says("No faults")


def test_of_many_branches_the_tree_draws_a_few_until_asked_for_all(open_viewer, trace):
    assert jobs.run([GENERATOR, trace, 1100, 10, "killed"]).returncode == 0
    viewer = open_viewer(trace, "--tab", "stacks")
    frame = viewer.until(lambda frame: frame.all("column") and frame.all("leaf"), view="Stacks", busy="")
    assert frame.says("1,100 ranks at 275 places") and frame.texts("column") == ["ranks 0-1,3-1099", "rank 2"]
    viewer.point(*frame.all("leaf")[0].centre)
    viewer.wheel(-40)
    viewer.until(lambda frame: frame.all("more branches", "at 255 other places"))
    viewer.press("All frames")
    frame = viewer.until(lambda frame: frame.all("leaf") and not frame.all("more branches"))
    assert 0 < len(frame.all("stack frame")) < 20

    viewer.keys("3")
    frame = viewer.until(lambda frame: len(frame.all("crowd")) == 8)
    assert frame.all("crowd", "825 ranks: 0-1,3,5-7,9-11,13-15, …")
