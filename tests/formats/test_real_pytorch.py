"""Imports what the installed PyTorch really writes."""

import sys
from pathlib import Path

import pytest
from formats.written_logs import gaps, verdict
from python_hooks.pythons import TORCH_LIMIT_S
from support.jobs import check, finish, line_of, start

JOB = Path(__file__).with_name("logged_job.py")
DETAIL = {"TORCH_DISTRIBUTED_DEBUG": "DETAIL", "TORCH_CPP_LOG_LEVEL": "INFO"}


def run_job(folder, environment):
    with open(folder / "job.log", "w") as log:
        result = finish(
            start([sys.executable, JOB, folder], env=environment, stdout=log, stderr=log), timeout=TORCH_LIMIT_S
        )
    assert result.returncode == 0, (folder / "job.log").read_text()


def sites(path):
    return {group["site"] for group in check(path)["findings"][0]["groups"]}


def test_detail_log_and_the_dumps_made_with_it(tmp_path):
    run_job(tmp_path, DETAIL)
    ((kind, _, suspects),) = verdict(tmp_path / "job.log")
    assert (kind, suspects) == ("shape_mismatch", [2])
    assert sites(tmp_path / "job.log") == {line_of(JOB, "the faulty call")}
    assert verdict(tmp_path / "after") == []
    assert "TORCH_DISTRIBUTED_DEBUG=DETAIL" in gaps(tmp_path / "after")


@pytest.mark.slow
def test_flight_recorder(tmp_path):
    run_job(tmp_path, {})
    for form in ("pickle", "json"):
        assert check(tmp_path / "before" / form)["findings"] == []
        ((kind, _, suspects),) = verdict(tmp_path / "after" / form)
        assert (kind, suspects) == ("dtype_mismatch", [2])
    assert sites(tmp_path / "after") == {line_of(JOB, "the faulty call")}
