"""--suppress and the files that hold without it."""

import shutil
from pathlib import Path

import pytest
from support.jobs import LOCKSTEP, MPIS, ROOT, check, finish, lockstep, query, run, start
from support.waiting import wait_until
from support.window import VIEWER

RULE = "buffer_overlap function=elements_as_bytes\n"


@pytest.fixture(scope="module")
def command():
    program = MPIS[0].compile(Path(__file__).with_name("faults.c"), f"-I{ROOT}/tracer/interface/include", "-ldl")
    return MPIS[0].command(3, program, "elements_as_bytes")


@pytest.fixture(scope="module")
def recorded(command, tmp_path_factory):
    """The trace of a job that succeeds with an error, the file that hides it, and what the run with that file gave."""
    folder = tmp_path_factory.mktemp("suppress")
    (folder / "rules").write_text(RULE)
    result = lockstep("run", "-o", folder / "job.db", "--suppress", folder / "rules", *command)
    return folder / "job.db", folder / "rules", result


def test_a_hidden_error_does_not_fail_the_run(recorded):
    _, _, result = recorded
    assert result.returncode == 0, result.stderr
    assert "buffer overlap" not in result.stderr


def test_a_hidden_error_is_no_reason_to_end_a_slow_job(command, recorded, tmp_path):
    options = ["-o", tmp_path / "job.db", "--suppress", recorded[1], "--hang-after", "1", "--on-hang", "kill"]
    with (tmp_path / "log").open("w") as log:
        job = start(
            [LOCKSTEP, "run", *options, "--", *command[:-1], "late_after_overlap", tmp_path / "gate"], stderr=log
        )
    try:
        wait_until(lambda: "The job goes on" in (tmp_path / "log").read_text() or job.poll() is not None)
    finally:
        (tmp_path / "gate").touch()
    assert finish(job).returncode == 0
    assert "buffer overlap" not in (tmp_path / "log").read_text()


@pytest.mark.skipif(not VIEWER.exists(), reason="built without the viewer")
def test_the_viewer_hides_it_too(recorded, tmp_path):
    trace, rules, _ = recorded
    view = ["view", trace, "--finding", "1", "--screenshot", tmp_path / "picture.png"]
    assert lockstep(*view).returncode == 0
    assert "has no finding 1" in lockstep(*view, "--suppress", rules).stderr


def test_the_trace_keeps_everything(recorded):
    trace, rules, _ = recorded
    assert "buffer_overlap" not in str(check(trace, "--suppress", rules)["findings"])
    assert ("buffer_overlap",) in query(trace, "SELECT kind FROM findings")
    assert check(trace)["findings"][0]["kind"] == "buffer_overlap"


@pytest.mark.parametrize("subcommand", ["check", "watch"])
def test_the_option_and_the_variable_decide_the_status(recorded, subcommand):
    trace, rules, _ = recorded
    assert lockstep(subcommand, trace).returncode == 1
    assert lockstep(subcommand, "--suppress", "/dev/null", "--suppress", rules, trace).returncode == 0
    assert lockstep(subcommand, trace, env={"LOCKSTEP_SUPPRESS": f"/dev/null:{rules}"}).returncode == 0


@pytest.mark.parametrize("place", ["home/.config/lockstep", "prefix/etc/lockstep"])
def test_default_files(recorded, tmp_path, place):
    trace, _, _ = recorded
    (tmp_path / "prefix/bin").mkdir(parents=True)
    installed = shutil.copy(LOCKSTEP, tmp_path / "prefix/bin")

    def status(*flags):
        return run(
            [installed, "check", trace, *flags], env={"HOME": tmp_path / "home", "XDG_CONFIG_HOME": ""}
        ).returncode

    assert status() == 1
    (tmp_path / place).mkdir(parents=True)
    (tmp_path / place / "suppress").write_text(RULE)
    assert (status(), status("--no-suppress")) == (0, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"deadlock\n\nbuffer_overlap main\n", "rules:3: 'main'"),
        (RULE.encode("utf-16"), "UTF-16"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_keeps_the_job_from_starting(tmp_path, content, words):
    if content:
        (tmp_path / "rules").write_bytes(content)
    result = lockstep("run", "--suppress", "rules", "--", "touch", "started", cwd=tmp_path)
    assert result.returncode == 125
    assert words in result.stderr
    assert not (tmp_path / "started").exists()


def test_env_passes_the_file_on(recorded):
    _, rules, _ = recorded
    assert f"export LOCKSTEP_SUPPRESS={rules}\n" in lockstep("env", "--suppress", "rules", cwd=rules.parent).stdout
