"""What the menus hand on: exports, pictures, suppressions and commands."""

import json
import shutil

import pytest
from support import jobs


def save_as(viewer, item, path):
    viewer.choose("File", item)
    viewer.until(typing="yes")
    viewer.keys("ctrl+a")
    viewer.type(f"{path}\n")


def test_an_export_is_the_command_s_own_and_never_replaces_a_trace(open_viewer, recorded, tmp_path):
    trace = tmp_path / "-a $job.db"
    shutil.copy(recorded("short_batch"), trace)
    viewer = open_viewer("--", trace.name)
    viewer.until(finding=1)
    viewer.choose("File", "Export as CSV…")
    viewer.press("Save")
    viewer.sees("Exported to")
    assert (tmp_path / "-a $job.csv").read_text() == jobs.lockstep("export", trace, "--to", "csv").stdout

    save_as(viewer, "Export for Perfetto…", trace)
    viewer.sees("That file exists")
    viewer.press("Save")
    viewer.sees("The export failed: the export would replace")
    assert jobs.lockstep("check", trace).returncode == 1
    save_as(viewer, "Export for Perfetto…", "events.json")
    viewer.sees("Exported to")
    assert json.loads((tmp_path / "events.json").read_text())["traceEvents"]

    save_as(viewer, "Export as a web page…", "page.html")
    viewer.sees("Exported to")
    assert "Allreduce #38" in (tmp_path / "page.html").read_text()

    # A build need not have the library for OTF2.
    has_otf2 = jobs.lockstep("export", trace, "--to", "otf2", "-o", tmp_path / "own").returncode == 0
    save_as(viewer, "Export as OTF2…", "archive")
    viewer.sees("Exported to" if has_otf2 else "The export failed")
    assert bool(list(tmp_path.glob("archive/*.otf2"))) == has_otf2


def test_the_selected_call_s_buffers_are_exported_for_numpy(open_viewer, summed, tmp_path):
    numpy = pytest.importorskip("numpy")
    viewer = open_viewer(summed("nan"))
    viewer.until(finding=1)
    save_as(viewer, "Export this call's buffers for NumPy…", tmp_path / "buffers")
    viewer.sees("Exported to")
    inputs = [numpy.load(path) for path in sorted((tmp_path / "buffers").glob("*-input.npy"))]
    assert [each[12, 3] for each in inputs] == [12003, -1, 12003]


def test_the_debug_command_is_copied_with_a_path_that_holds_in_any_folder(open_viewer, recorded, tmp_path):
    shutil.copy(recorded("short_batch"), tmp_path / "my job.db")
    viewer = open_viewer("my job.db")
    viewer.until(finding=1)
    viewer.choose("Run", "Copy the debug command")
    viewer.sees("Copied:")
    viewer.keys("slash", "ctrl+v")
    viewer.until(filter=f"lockstep debug '{tmp_path}/my job.db' --rank 2 --finding 1 -- PROGRAM")


def test_a_picture_shows_the_window_without_the_dialog(open_viewer, generated, tmp_path):
    viewer = open_viewer(generated)
    fault = viewer.until(lambda frame: frame.all("fault"), busy="").all("fault")[0]
    save_as(viewer, "Save picture…", tmp_path / "view.db")
    viewer.until(lambda frame: frame.says("must end in .png"), typing="yes")
    viewer.keys("ctrl+a")
    viewer.type(f"{tmp_path}/view.png\n")
    viewer.sees("Saved the picture")
    image = pytest.importorskip("PIL.Image").open(tmp_path / "view.png")
    assert image.size == (1280, 720) and image.getpixel((fault.right - 4, fault.top + 4)) == (0xFF, 0x78, 0x47)
    save_as(viewer, "Save picture…", tmp_path / "none/view.png")
    viewer.sees("Cannot write")


def test_a_suppressed_finding_is_gone_here_and_in_the_report_and_the_next_takes_its_place(
    open_viewer, recorded, tmp_path
):
    rules = tmp_path / "lockstep/suppress"
    rules.parent.mkdir()
    rules.write_text("comm_leak file=other.c")
    viewer = open_viewer(recorded("slips"))
    viewer.until(lambda frame: frame.all("finding", "extra_call"), finding=1)
    viewer.choose("File", "Suppress this finding…")
    viewer.until(typing="yes")
    viewer.keys("End")
    viewer.type("0\n")
    viewer.until(lambda frame: frame.says("This rule does not hide finding 1"), typing="yes")
    assert rules.read_text() == "comm_leak file=other.c"
    viewer.keys("End", "BackSpace", "Return")
    frame = viewer.until(lambda frame: frame.says("Suppressed finding 1"), finding=2)
    assert not frame.all("finding", "extra_call") and frame.all("banner", "error")
    assert frame.says("1 finding suppressed")

    report = json.loads(jobs.lockstep("check", recorded("slips"), "--json", env={"XDG_CONFIG_HOME": tmp_path}).stdout)
    assert [finding["id"] for finding in report["findings"] if finding["severity"] == "error"] == [2]
    first, added = rules.read_text().splitlines()
    assert first == "comm_leak file=other.c" and added.startswith("extra_call file=") and "stories.c:" in added
