"""The ```sh blocks of each page run in order, in one shell, in a scratch folder that holds a copy of samples/.

A command may end with status 1 only where the page has Lockstep find an error.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from docs.pictures import IMAGES, PICTURES, WIDTH
from support import jobs
from support.window import VIEWER

PAGES = sorted([*jobs.ROOT.glob("README.md"), *jobs.ROOT.glob("docs/*.md")])
STOP_AT_FAILURE = """
set -o pipefail
trap 'status=$?; [[ $status == 1 && $BASH_COMMAND =~ (^|[ /])lockstep\\ (run|check|replay|debug|diff|doctor|watch) ]] ||
      { echo "status $status from: $BASH_COMMAND" >&2; exit 1; }' ERR
"""


def commands_of(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))


def run_commands(commands, folder):
    shutil.copytree(jobs.ROOT / "samples", folder / "samples")
    (folder / "build").symlink_to(jobs.BUILD)
    script = folder / "page.sh"
    script.write_text(f"{STOP_AT_FAILURE}{commands}\nexit 0\n")
    display = ["xvfb-run", "--auto-servernum"] if "lockstep view" in commands else []
    path = os.pathsep.join([str(jobs.BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return jobs.run([*display, "bash", script], cwd=folder, env={"PATH": path})


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, tmp_path):
    result = run_commands(commands_of(page), tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("command", ["lockstep check missing.db", "lockstep run --gaurd true", "false"])
def test_a_wrong_command_would_fail_its_page(command, tmp_path):
    assert run_commands(f"{command}\ntrue", tmp_path).returncode == 1


def installs_from_pypi(text):
    """The project of that name on PyPI is someone else's."""
    installers = r"\b(?:pip[x\d.]*\s+install|uv\s+(?:tool\s+install|add))"
    other_words = r"(?: +[^\s#`;&|]+)*?"
    return bool(re.search(rf"{installers}{other_words}\s+['\"]?lockstep(?![\w/-]|\.\w)", text, re.IGNORECASE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_page_installs_lockstep_from_pypi(page):
    assert not installs_from_pypi(page.read_text())


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("Run `pip install lockstep`.", True),
        ("Run `pip install\nlockstep`.", True),
        ("python3 -m pip install -U numpy 'Lockstep[viewer]>=1'", True),
        ("uv tool install lockstep", True),
        ("pip install dist/lockstep-*.whl", False),
        ("pip install lockstep-1.0-py3-none-any.whl", False),
        ("pip install . && lockstep doctor", False),
    ],
)
def test_an_install_by_name_is_told_from_one_of_a_file(text, wrong):
    assert installs_from_pypi(text) == wrong


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_pictures_are_those_that_the_pages_show_and_the_script_makes():
    shown = {name for page in PAGES for name in re.findall(r"\]\((?:docs/)?images/([^)]+)\)", page.read_text())}
    assert shown == {f"{name}.png" for name in PICTURES} == {path.name for path in IMAGES.iterdir()}


@pytest.mark.slow
@pytest.mark.skipif(not VIEWER.exists(), reason="built without the viewer")
@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_can_be_made_again(name, tmp_path):
    package = PICTURES[name].job.package
    if package and jobs.run(["pkg-config", "--exists", package]).returncode != 0:
        pytest.skip(f"{package} is not installed")
    PICTURES[name].save(tmp_path / "new.png")
    assert pytest.importorskip("PIL.Image").open(tmp_path / "new.png").size == (WIDTH, PICTURES[name].height)
