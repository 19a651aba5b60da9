"""Includes between the source folders point one way."""

import graphlib
import re
from pathlib import Path

import pytest
from support.jobs import ROOT

# A folder may include these, and whatever they may.
STANDS_ON = {
    "interface": [],
    "model": [],
    "collectives": ["interface"],
    "rules": ["model"],
    "spool": ["interface", "model"],
    "feed": ["spool"],
    "copier": ["spool"],
    "symbols": ["spool"],
    "launch": ["interface", "model"],
    "capture": ["collectives", "feed", "rules", "symbols"],
    "analysis": ["rules"],
    "store": ["analysis", "symbols"],
    "formats": ["store"],
    "replay": ["collectives", "launch", "store"],
    "debug": ["feed", "launch", "store"],
    "workers": ["launch", "store"],
    "cli": ["debug", "formats", "replay", "workers"],
    "viewer": ["formats", "replay"],
}
SEARCH_PATH = [ROOT / "tracer", ROOT / "tracer/interface/include", ROOT / "collectives/include", ROOT]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def folder_of(path: Path) -> str:
    parts = path.resolve().relative_to(ROOT.resolve()).parts
    return parts[1] if parts[0] == "tracer" else parts[0]


def may_include(folder: str) -> set[str]:
    return {folder}.union(*map(may_include, STANDS_ON[folder]))


def wrong_includes(source: Path, text: str) -> list[str]:
    wrong = []
    for name in INCLUDE.findall(text):
        found = next((start / name for start in [source.parent, *SEARCH_PATH] if (start / name).is_file()), None)
        if found and found.is_relative_to(ROOT) and folder_of(found) not in may_include(folder_of(source)):
            wrong.append(f"{source.relative_to(ROOT)} includes {name}")
    return wrong


def test_every_include_points_down():
    sources = [
        path
        for top in ["tracer", "collectives", "viewer"]
        for path in (ROOT / top).rglob("*")
        if path.suffix in {".c", ".cpp", ".cu", ".h", ".hpp"}
    ]
    graphlib.TopologicalSorter(STANDS_ON).prepare()
    assert set(map(folder_of, sources)) == set(STANDS_ON)
    assert [line for source in sources for line in wrong_includes(source, source.read_text())] == []


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("tracer/cli/run.cpp", '#include "capture/front/settings.hpp"'),
        ("tracer/interface/selector.hpp", '#include "../model/ids.hpp"'),
        ("tracer/model/ids.hpp", "#include <lockstep/annotate.h>"),
        ("collectives/src/call.cpp", '#include "model/ids.hpp"'),
    ],
)
def test_an_include_against_the_direction_is_found(source, line):
    assert len(wrong_includes(ROOT / source, line)) == 1
