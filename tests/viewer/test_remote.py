"""`lockstep view HOST:TRACE`, through a real ssh and sshd."""

import contextlib
import os
import pty
import select
import shlex
import shutil

import pytest
from support import jobs
from support.far_host import SSHD, FarHost, make_key
from support.waiting import wait_until

FAULT = (0xFF, 0x78, 0x47)


@pytest.fixture
def cluster(built_viewer, tmp_path, monkeypatch):
    if not SSHD:
        pytest.skip("needs openssh-server")
    with contextlib.closing(FarHost(tmp_path / "cluster")) as host:
        monkeypatch.setenv("LOCKSTEP_SSH", host.ssh)
        yield host


@pytest.fixture
def screenshot(display, tmp_path):
    """Runs `lockstep view` for a picture, which is then view.png."""

    def take(*arguments, **variables):
        (tmp_path / "view.png").unlink(missing_ok=True)
        environment = {"DISPLAY": display.name, "XDG_CONFIG_HOME": tmp_path, **variables}
        return jobs.lockstep("view", "--screenshot", "view.png", *arguments, env=environment, cwd=tmp_path)

    return take


def notice_of(frame):
    return "".join(frame.texts("notice"))


def shows_the_fault(viewer):
    fault = viewer.until(lambda frame: frame.all("fault")).all("fault")[0]
    return viewer.display.pixel(fault.left + 3, fault.top + 6) == FAULT


def test_clicks_keys_and_the_clipboard_reach_a_trace_with_an_awkward_name(cluster, open_viewer, recorded, tmp_path):
    name = "-a 'b' \"c\" $(touch d) `e`;\nf:*.db"
    shutil.copy(recorded("short_batch"), cluster.home / name)
    viewer = open_viewer(f"cluster:{name}")
    assert viewer.until(finding=1, rank=2).says("On cluster")
    wait_until(lambda: shows_the_fault(viewer))
    viewer.keys("Left")
    viewer.until(lambda frame: "#37" in frame.state["call"])
    viewer.press("Timeline", "tab")
    width = float(viewer.until(view="Timeline", busy="").state["width"])
    viewer.point(800, 220)
    viewer.wheel(3)
    viewer.until(lambda frame: float(frame.state["width"]) == pytest.approx(width / 1.3**3, rel=0.01))

    viewer.keys("n", "1")
    viewer.choose("Run", "Copy the debug command")
    viewer.sees("Copied:")
    viewer.keys("slash", "ctrl+v")
    viewer.until(lambda frame: frame.state["filter"].startswith("lockstep debug "))

    viewer.keys("ctrl+a", "BackSpace", "Return", "t", "ctrl+equal")
    viewer.until(theme="light", filter="")
    wait_until(lambda: viewer.display.pixel(600, 3) == (0xF4, 0xF5, 0xF8))
    viewer.keys("ctrl+q")
    assert jobs.finish(viewer.process).returncode == 0
    wait_until(lambda: not cluster.running())
    assert "theme=light" in viewer.settings.read_text()
    assert not (cluster.home / "d").exists() and not (tmp_path / "forwarded").exists()
    assert len(cluster.connections) == 1


def test_a_picture_lands_on_the_desk_and_an_export_on_the_far_host(cluster, open_viewer, recorded, tmp_path):
    shutil.copy(recorded("short_batch"), cluster.home / "job.db")
    (tmp_path / "job.png").write_text("an earlier one")
    viewer = open_viewer("cluster:~/job.db")
    viewer.until(finding=1)
    viewer.keys("ctrl+p")
    viewer.sees("On your own machine: Saved the picture as /")
    assert (tmp_path / "job-2.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "job.png").read_text() == "an earlier one"

    viewer.choose("File", "Export as CSV…")
    viewer.press("Save")
    viewer.sees("Exported to cluster:/")
    assert (cluster.home / "job.csv").read_text() == jobs.lockstep(
        "export", cluster.home / "job.db", "--to", "csv"
    ).stdout


def test_a_live_job_is_followed_across_a_dropped_link(cluster, open_viewer, live_job):
    _, gate = live_job("cycle", cluster.home / "job.db")
    viewer = open_viewer("--wait", "cluster:job.db")
    calls = int(viewer.until(lambda frame: frame.all("cell"), running="yes").state["calls"])
    viewer.until(lambda frame: int(frame.state["calls"]) > calls)

    cluster.reachable = False
    cluster.connections[-1].cut()
    frame = viewer.until(lambda frame: "Trying again in" in notice_of(frame), link="lost")
    assert frame.all("cell") and "Lost the link to cluster" in notice_of(frame)
    wait_until(lambda: not cluster.running() and cluster.turned_away)
    gate.touch()
    wait_until(lambda: jobs.alarms(cluster.home / "job.db"))
    cluster.reachable = True
    viewer.until(lambda frame: frame.all("finding", "deadlock") and not notice_of(frame), link=2, finding=1)

    viewer.process.terminate()
    assert jobs.finish(viewer.process).returncode == 0
    wait_until(lambda: not cluster.running())


@pytest.mark.parametrize("freezes", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["cut", "frozen"])
def test_it_comes_back_to_the_same_place(cluster, open_viewer, generated, freezes):
    viewer = open_viewer("--timeout", 10 if freezes else 60, "--finding", 1, f"cluster:{generated}")
    viewer.until(finding=1, busy="")
    viewer.keys("slash")
    viewer.type("rank:0-9\n")
    viewer.until(filter="rank:0-9", busy="", keys="done")
    viewer.keys("Left", "Left", "Up", "2", "w", "w", "w", "t")
    before = viewer.until(theme="light", keys="done", busy="").state
    assert (before["view"], before["finding"]) == ("Timeline", "0")

    (first_viewer,) = cluster.running()
    if freezes:
        cluster.connections[-1].frozen = True
        viewer.until(lambda frame: "No answer from cluster" in notice_of(frame))
    else:
        cluster.connections[-1].cut()
    place = {key: before[key] for key in ["view", "call", "rank", "finding", "filter", "theme", "first", "width"]}
    viewer.until(link=2, **place)
    wait_until(lambda: first_viewer not in cluster.running())


def test_a_refused_login_is_not_tried_again_until_the_user_says_so(cluster, open_viewer, recorded):
    viewer = open_viewer(f"cluster:{recorded('short_batch')}")
    viewer.until(finding=1)
    keys = cluster.authorized_keys.read_text()
    cluster.authorized_keys.write_text("")
    cluster.connections[-1].cut()
    frame = viewer.until(lambda frame: "Press Enter to try again" in notice_of(frame))
    assert "Permission denied" in notice_of(frame) and len(cluster.connections) == 2
    cluster.authorized_keys.write_text(keys)
    viewer.keys("Return")
    viewer.until(link=2, finding=1, rank=2)
    assert len(cluster.connections) == 3


@pytest.mark.slow
def test_it_gives_up_on_links_that_break_again_and_again(cluster, open_viewer, recorded):
    viewer = open_viewer(f"cluster:{recorded('short_batch')}")
    for link in range(1, 6):
        viewer.until(link=link)
        cluster.connections[-1].cut()
    viewer.until(lambda frame: "Press Enter to try again" in notice_of(frame))
    viewer.keys("ctrl+q")
    assert jobs.finish(viewer.process).returncode == 0 and len(cluster.connections) == 5


def test_a_screenshot_is_the_one_that_the_trace_gives_at_the_desk(cluster, screenshot, recorded, tmp_path):
    image, chops = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageChops")
    (tmp_path / "rules").write_text("extra_call\n")
    slips, other = recorded("slips"), recorded("short_batch")

    def picture_of(*arguments):
        result = screenshot(*arguments)
        assert result.returncode == 0, result.stderr
        picture = image.open(tmp_path / "view.png").convert("RGB")
        # The status bar names the host.
        return picture.crop((0, 0, picture.width, picture.height - 48))

    def differing_pixels(one, two):
        assert one.size == two.size
        return sum(chops.difference(one, two).convert("L").histogram()[17:])

    flags = ["--tab", "timeline", "--finding", 2, "--theme", "light", "--size", "1500x900", "--suppress", "rules"]
    far = picture_of(f"cluster:{slips}", *flags)
    assert differing_pixels(far, picture_of(slips, *flags)) < 100
    assert differing_pixels(far, picture_of(slips, *flags[:-2])) > 1000
    far = picture_of(f"cluster:{slips}", "--compare", f"cluster:{other}", "--scale", 2)
    assert differing_pixels(far, picture_of(slips, "--compare", other, "--scale", 2)) < 100


def test_each_failure_to_start_names_its_cause(cluster, screenshot, tmp_path):
    (tmp_path / "bin").mkdir()
    without_viewer = shutil.copy(jobs.LOCKSTEP, tmp_path / "bin")
    greeting = "echo lockstep-viewer-link"
    for arguments, complaint in [
        (["cluster:none.db"], "cluster: cannot read none.db"),
        (["cluster:a.db", "--remote-command", "PATH=/none lockstep"], "--remote-command 'module load lockstep"),
        (["cluster:a.db", "--remote-command", without_viewer], "cluster: this Lockstep was built without the viewer"),
        (["cluster:a.db", "--remote-command", "lockstep check a.db --serve #"], "its Lockstep is too old"),
        (["cluster:a.db", "--remote-command", f"{greeting} 999 7.0.0; cat >/dev/null #"], "Lockstep 7.0.0 cannot talk"),
        (
            ["cluster:a.db", "--remote-command", "lockstep view --serve | sed -u 's/link.*/&\\nstray words/' #"],
            "damaged data",
        ),
        (["cluster:a.db", "--remote-command", "echo; echo Your account has expired; exit 1 #"], "account has expired"),
        (["cluster:a.db", "--ssh", "no-such-ssh"], "cannot start no-such-ssh"),
        (["cluster:a.db", "--compare", "b.db"], "are not on one host"),
        (["--", "-oProxyCommand=false:a.db"], "is not a host's name"),
    ]:
        result = screenshot(*arguments)
        assert result.returncode == 2 and complaint in result.stderr.splitlines()[-1], (arguments, result.stderr)

    cluster.authorized_keys.write_text("")
    logins = len(cluster.connections)
    result = screenshot("cluster:a.db")
    assert result.returncode == 2 and "lockstep: cluster: the login failed" in result.stderr
    assert len(cluster.connections) == logins + 1
    wait_until(lambda: not cluster.running())


def test_a_file_here_with_a_colon_in_its_name_is_not_looked_for_elsewhere(cluster, screenshot, recorded, tmp_path):
    shutil.copy(recorded("short_batch"), tmp_path / "cluster:job.db")
    assert screenshot("cluster:job.db").returncode == 0 and not cluster.connections


def test_ssh_asks_its_questions_at_the_terminal(cluster, display, recorded, tmp_path):
    cluster.authorized_keys.write_text(make_key(tmp_path / "locked", "open sesame"))
    ssh = f"{cluster.ssh} -i {shlex.quote(str(tmp_path / 'locked'))}"
    command = [jobs.LOCKSTEP, "view", f"cluster:{recorded('short_batch')}", "--ssh", ssh, "--screenshot", "view.png"]
    terminal, its_other_end = pty.openpty()
    # The shell leads a session, so the terminal that it opens becomes its own.
    with_terminal = ["sh", "-c", 'exec "$@" < "$0"', os.ttyname(its_other_end), *command]
    viewer = jobs.start(with_terminal, env={"DISPLAY": display.name, "SSH_ASKPASS_REQUIRE": "never"}, cwd=tmp_path)
    try:
        wait_until(lambda: select.select([terminal], [], [], 0)[0] and b"passphrase" in os.read(terminal, 4096))
        os.write(terminal, b"open sesame\n")
        assert jobs.finish(viewer).returncode == 0 and (tmp_path / "view.png").exists()
    finally:
        jobs.kill(viewer)
        os.close(terminal)
        os.close(its_other_end)


def test_the_far_end_needs_no_opengl(built_viewer):
    libraries = jobs.output_of("ldd", jobs.BUILD / "bin/lockstep-headless-viewer")
    assert "libzstd" in libraries and not any(name in libraries for name in ["libGL", "libglfw", "libX11"])
