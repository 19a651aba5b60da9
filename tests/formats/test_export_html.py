"""The page as a parser sees it. test_page_in_browser.py has it as a reader does."""

import shutil

import pytest
from formats import pages
from formats.pages import AWKWARD, AWKWARD_AS_SHOWN, SOURCE
from formats.written_logs import dump, entry, ragged_detail_log, write_dumps, write_lines
from support import jobs

SUM, RECV, CRASH, CALLER = (jobs.line_of(SOURCE, text) for text in ("Allreduce", "Recv", "raise", "sum_up(comm"))


@pytest.fixture(autouse=True)
def no_stragglers(tmp_path, monkeypatch):
    """A loaded machine makes some."""
    monkeypatch.setenv("LOCKSTEP_SUPPRESS", str(write_lines(tmp_path / "standing", ["straggler"])))


@pytest.fixture
def page_of(tmp_path):
    return lambda path, *flags: pages.read_page(pages.write_page(path, tmp_path / "page.html", *flags))


@pytest.fixture(scope="module")
def mismatch(tmp_path_factory):
    return pages.record(tmp_path_factory.mktemp("job"), "mismatch")


def marked_lines(element):
    """The `file:line` of each marked source line, which must be that line of the job."""
    lines = SOURCE.read_text().splitlines()
    found = []
    for row in element.all("table.source tr.here"):
        number, code = (cell.text for cell in row.children)
        assert code.strip() == lines[int(number) - 1].strip()
        found.append(f"{SOURCE.name}:{number}")
    return found


def grid_of(element):
    (table,) = element.all("table.aligned")
    return [[cell.text for cell in row.children] for row in table.all("tr")]


def test_a_mismatch_has_its_verdict_calls_source_and_help(mismatch, page_of):
    (finding,) = jobs.alarms(mismatch)
    page = page_of(mismatch)
    assert page.texts("header.error h1") == ["Dtype mismatch in Allreduce #5 on solver"]
    assert page.texts(".where") == [f"Look at rank 1, at {SUM} in sum_up"]
    assert page.texts(".summary") == jobs.lockstep("check", mismatch, "--all").stdout.splitlines()[-1:]
    assert page.texts(".message") == [finding["message"]]
    assert page.texts(".help p") == [finding["help"]]
    assert page.texts(".help pre")[0] == "lockstep view page_job.db"
    assert page.texts(".ranks dt") == ["ranks 0,2", "rank 1"]
    assert page.texts(".ranks .fault mark") == ["float32"]
    assert marked_lines(page) == [SUM, CALLER]
    right, wrong = (f"Allreduce {dtype}[4] sum cpu{SUM}, from {CALLER}" for dtype in ("int32", "float32"))
    assert grid_of(page)[:4] == [["", "rank 1", "ranks 0,2"], ["#0-4", right], ["#5", wrong, right], ["#6-7", right]]
    assert page.texts(".aligned td.fault") == [wrong]


def test_a_stripped_trace_gives_no_source_unless_its_folder_is_named(mismatch, page_of, tmp_path):
    stripped = tmp_path / "stripped.db"
    assert jobs.lockstep("strip", mismatch, "-o", stripped).stdout.endswith(" source lines\n")
    assert b"MPI_FLOAT : MPI_INT" in mismatch.read_bytes()
    assert page_of(stripped).all(".source") == []
    assert b"MPI_FLOAT : MPI_INT" not in stripped.read_bytes()
    page = page_of(stripped, "--source", mismatch.parent)
    assert marked_lines(page) == [SUM, CALLER]
    assert "This file may differ from the one that ran." in page.texts(".caveat")


def test_an_edited_file_in_any_encoding_shows_as_it_ran(tmp_path, page_of):
    def as_saved_on_windows(text):
        text = text.replace(b"int values[4]", b"/* caf\xe9 */ int values[4]").replace(b"\n    ", b"\n\t")
        text = text.replace(b"int sums[4];", b"int sums[4]; // " + b"long" * 100_000)
        return b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")

    trace = pages.record(tmp_path, "mismatch", edit=as_saved_on_windows)
    trace.with_suffix(".c").write_text("// rewritten\n" * 100)
    page = page_of(trace, "--source", tmp_path)
    assert marked_lines(page) == [SUM, CALLER]
    lines = page.texts(".source td")
    assert lines[1] == "    /* caf\\xe9 */ int values[4] = {0};"
    assert lines[2].startswith("    int sums[4]; // longlong") and len(lines[2]) < 500
    assert "rewritten" not in page.text


def test_a_clean_job_has_its_last_calls_and_times(tmp_path, page_of):
    page = page_of(pages.record(tmp_path, "clean"))
    assert page.texts("header.fine h1") == ["No errors"]
    assert page.all(".finding") == page.all(".source") == []
    assert grid_of(page)[0] == ["", "ranks 0-2"]
    (row,) = [row for row in page.all(".times tr") if row.text.startswith(SUM)]
    assert row.children[1].text == "24"
    assert "ranks 0-2: exited with status 0" in page.texts(".facts dd")


def test_a_hung_job_shows_where_each_rank_waits(tmp_path, page_of):
    trace = pages.record(tmp_path, "hang")
    trace.with_suffix(".c").unlink()
    page = page_of(trace)
    assert page.texts("header.error h1")[0].lower() == jobs.alarms(trace)[0]["title"].lower()
    assert page.texts(".where") == ["Look at ranks 0-1"]
    finding = page.all(".finding")[0]
    assert {RECV, SUM} <= set(marked_lines(finding))
    assert finding.texts(".aligned tr.here td.hole") == ["no call"]
    assert finding.texts(".aligned tr.here .open") == ["never returned"]


def test_a_crash_shows_its_stack(tmp_path, page_of):
    trace = pages.record(tmp_path, "crash")
    trace.with_suffix(".c").unlink()
    page = page_of(trace)
    assert "SIGSEGV" in page.texts("header.error h1")[0]
    assert page.texts(".where") == [f"Look at rank 1, at {CRASH} in main"]
    assert marked_lines(page.all(".finding .place.fault")[0]) == [CRASH]
    (stacks,) = [card for card in page.all("section.card") if card.texts("h2") == ["Where the ranks stood"]]
    assert stacks.texts("h4")[0].startswith("rank 1 crashed with SIGSEGV")


def test_a_log_is_never_called_a_success(tmp_path, page_of):
    page = page_of(write_lines(tmp_path / "job.log", ragged_detail_log()))
    assert page.texts("header.error h1") == ["Shape mismatch in Allreduce #38 on default_pg"]
    assert page.texts("mark") == ["77"]
    page = page_of(write_lines(tmp_path / "job.log", ragged_detail_log()[:40]))
    assert page.texts("header.note h1") == ["No errors in what was recorded"]


def test_a_file_that_a_dump_names_stays_out(tmp_path, page_of):
    secret = tmp_path / "private/settings.py"
    secret.parent.mkdir()
    secret.write_text("PASSWORD = 'hunter2'\n")
    frames = [{"name": "<module>", "filename": str(secret), "line": 1}]
    folder = write_dumps(
        tmp_path / "dumps", [dump([entry(1, shape=(1 + rank // 3,), frames=frames)]) for rank in range(4)]
    )
    trace = tmp_path / "imported.db"
    jobs.output_of(jobs.LOCKSTEP, "import", folder, "-o", trace)
    for path in (folder, trace):
        text = page_of(path, "--source", folder).text
        assert "settings.py:1" in text and "hunter2" not in text
    assert b"hunter2" not in trace.read_bytes()
    assert "hunter2" in page_of(trace, "--source", secret.parent).text


def test_awkward_text_stays_text(tmp_path, page_of):
    page = page_of(pages.record(tmp_path, "mismatch", AWKWARD, name=AWKWARD))
    for selector in ("title", ".brand", "h1", ".where", ".title", ".ranks code", ".frame", "h3", ".aligned", ".times"):
        assert any(AWKWARD_AS_SHOWN in text for text in page.texts(selector)), selector
    assert '    // </td></table><script>document.title = "&amp;"</script>' in page.texts(".source td")
    assert not set(page.text) & {"\x1b", "\u202e"}
    page = page_of(pages.dumps_with_faults(tmp_path / "dumps", 1, AWKWARD))
    assert f"{AWKWARD_AS_SHOWN}.py:1 in {AWKWARD_AS_SHOWN}0" in page.texts(".frame")


@pytest.mark.parametrize(("faults", "text"), [(3000, "step"), (60, "&行" * 3000)], ids=["many", "huge"])
def test_findings_that_do_not_fit_are_counted(tmp_path, page_of, faults, text):
    folder = pages.dumps_with_faults(tmp_path / "dumps", faults, text)
    page = page_of(folder)
    rest = [int(text.split()[1]) for text in page.texts(".titles li.dim")]
    shown = len(page.all(".finding")) + len(page.all(".titles li .badge"))
    assert shown + sum(rest) == len(jobs.check(folder, "--all")["findings"]) >= 60
    assert page.all(".finding")[0].texts(".aligned th.fault") == ["rank 1"]


@pytest.mark.parametrize("ranks", [512, pytest.param(16_384, marks=pytest.mark.slow)])
def test_many_ranks_take_no_more_room(trace, page_of, ranks):
    jobs.output_of(jobs.BUILD / "tests/bin/generate_spool", trace, ranks, 20, "fault=77", timeout=300)
    jobs.output_of(jobs.LOCKSTEP, "fold", trace, timeout=300)
    page = page_of(trace)
    assert grid_of(page)[0] == ["", "rank 77", f"ranks 0-76,78-{ranks - 1}"]
    assert len(page.text) < 20_000


def test_suppressed_findings_are_left_out(mismatch, page_of, tmp_path):
    page = page_of(mismatch, "--suppress", write_lines(tmp_path / "rules", ["dtype_mismatch"]))
    assert page.all(".finding") == []
    assert page.texts(".summary")[0].endswith(" suppressed.")


def test_options_that_make_no_sense_are_refused(mismatch, tmp_path):
    trace = shutil.copy(mismatch, tmp_path / "job.db")
    for flags, cause in (
        (["--to", "html", "--source", tmp_path / "absent"], "is not a folder"),
        (["--to", "csv", "--source", tmp_path], "only for --to html"),
        (["--to", "html", "-o", trace], "would replace"),
    ):
        result = jobs.lockstep("export", trace, *flags)
        assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
