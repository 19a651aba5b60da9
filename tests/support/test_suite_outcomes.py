"""What ctest makes of a suite: it is skipped if none of its tests ran, and a failure is never hidden by skips."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from support import jobs

SKIPS = "def test_skips(): pytest.skip('no headers')\n"
SUITES = {
    "all_skip": (SKIPS, "notrun"),
    "module_skips": ("pytest.importorskip('no_such_module')\n", "notrun"),
    "one_passes": (SKIPS + "def test_passes(): assert 1 + 1 == 2\n", "run"),
    "one_fails": (SKIPS + "def test_fails(): assert 1 + 1 == 3\n", "fail"),
    "is_empty": ("", "fail"),
}


@pytest.fixture(scope="module")
def registered(tmp_path_factory):
    """The suites as ctest has them. It writes logs where it runs, so it gets a folder of its own."""
    folder = tmp_path_factory.mktemp("listing")
    (folder / "CTestTestfile.cmake").write_text(f"subdirs([[{jobs.BUILD}]])\n")
    tests = json.loads(jobs.output_of("ctest", "--show-only=json-v1", cwd=folder))["tests"]
    return {test["name"]: test for test in tests}


def test_ctest_tells_skipped_suites_from_passed_and_failed_ones(registered, tmp_path):
    *command, _ = registered["support_jobs"]["command"]
    properties = {each["name"]: each["value"] for each in registered["support_jobs"]["properties"]}
    shutil.copy(jobs.ROOT / "tests/conftest.py", tmp_path)
    words = " ".join(f"[[{word}]]" for word in command)
    with (tmp_path / "CTestTestfile.cmake").open("w") as listing:
        for name, (text, _) in SUITES.items():
            (tmp_path / f"test_{name}.py").write_text(f"import pytest\n{text}")
            print(f"add_test({name} {words} test_{name}.py)", file=listing)
            print(
                f"set_tests_properties({name} PROPERTIES SKIP_RETURN_CODE {properties['SKIP_RETURN_CODE']})",
                file=listing,
            )

    result = jobs.run(["ctest", "--output-junit", "out.xml"], cwd=tmp_path, env={"PYTHONPATH": jobs.ROOT / "tests"})
    outcomes = {
        case.get("name"): case.get("status") for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    }
    assert outcomes == {name: outcome for name, (_, outcome) in SUITES.items()}, result.stdout
    assert "all_skip (Skipped)" in result.stdout
