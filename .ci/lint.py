"""Runs clang-format, clang-tidy, ruff and mypy. A file that passed clang-tidy is skipped until its inputs change."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NATIVE_SUFFIXES = (".cpp", ".hpp", ".c", ".h", ".cu", ".cuh")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
ERROR_PLACE = re.compile(r"^(.+?):\d+:\d+: error:", re.MULTILINE)
# Most of clang-tidy's time goes into the headers, which a batch of files reads once.
BATCH_SIZE = 12


def passes(*command: str) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def python_tool(*arguments: str) -> bool:
    return passes(sys.executable, "-m", *arguments)


def project_files(paths: list[str]) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({name for name in names if name and (ROOT / name).is_file()})


def compile_flags() -> dict[Path, list[str]]:
    """Each source's flags. One that is built for several MPIs is linted for the first."""
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        kept = [word for word in words[1 : words.index("-o")] if not word.startswith(("-O", "-g", "-f", "-Werror"))]
        flags.setdefault(Path(entry["file"]), [*kept, "-Wno-unknown-warning-option"])
    return flags


def inputs_digest(source: Path, flags: list[str]) -> str:
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    digest = hashlib.sha256((ROOT / ".clang-tidy").read_bytes())
    digest.update(" ".join(flags).replace(str(ROOT), "").encode())
    pending, seen = [source], {source}
    while pending:
        path = pending.pop()
        text = path.read_text()
        digest.update(text.encode())
        for name in INCLUDE.findall(text):
            header = next((folder / name for folder in [path.parent, *folders] if (folder / name).is_file()), None)
            if header and header.resolve() not in seen:
                seen.add(header.resolve())
                pending.append(header)
    return digest.hexdigest()


def tidy_complaints(sources: list[Path], flags: list[str]) -> str:
    """What clang-tidy says of these sources, read as one translation unit. Empty if they pass."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n' for source in sources)
        unit.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit.name, "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stdout or result.stderr or f"{sources}: status {result.returncode}"


def tidy_batch(sources: list[Path], flags: list[str]) -> list[Path]:
    """Returns those that pass. Two files may use one private name, so a file fails only when it is read alone."""
    complaints = tidy_complaints(sources, flags) if sources else ""
    if not complaints:
        return sources
    if len(sources) == 1:
        print(complaints, flush=True)
        return []
    blamed = set(ERROR_PLACE.findall(complaints))
    suspects = [source for source in sources if str(source) in blamed] or sources
    batches = [[source for source in sources if source not in suspects], *([source] for source in suspects)]
    return [source for batch in batches for source in tidy_batch(batch, flags)]


def tidy(sources: list[Path], cache: Path) -> bool:
    flags = compile_flags()
    cache.mkdir(parents=True, exist_ok=True)
    stamps: dict[Path, Path] = {}
    alike: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    for source in sources:
        if source not in flags:
            print(f"clang-tidy: {source.relative_to(ROOT)} is not part of this build")
        elif not (stamp := cache / inputs_digest(source, flags[source])).exists():
            stamps[source] = stamp
            alike[source.parent, tuple(flags[source])].append(source)

    def tidy_and_stamp(batch: list[Path]) -> None:
        for source in tidy_batch(batch, flags[batch[0]]):
            stamps[source].touch()

    batches = [group[at : at + BATCH_SIZE] for group in alike.values() for at in range(0, len(group), BATCH_SIZE)]
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)) as pool:
        list(pool.map(tidy_and_stamp, batches))
    return all(stamp.exists() for stamp in stamps.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="files or folders; all by default")
    parser.add_argument("--format", action="store_true", help="format in place and check nothing")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/lint")
    options = parser.parse_args()

    files = project_files(options.paths)
    native = [name for name in files if name.endswith(NATIVE_SUFFIXES)]
    python = [name for name in files if name.endswith((".py", ".pyi"))]
    typed = [name for name in python if not name.startswith("tests/")]
    results: dict[str, bool] = {}
    if native and options.format:
        results["clang-format"] = passes("clang-format", "-i", *native)
    elif native:
        results["clang-format"] = passes("clang-format", "--dry-run", "--Werror", *native)
        results["clang-tidy"] = tidy([ROOT / name for name in native if name.endswith(".cpp")], options.cache)
    if python and options.format:
        results["ruff check"] = python_tool("ruff", "check", "--quiet", "--fix-only", *python)
        results["ruff format"] = python_tool("ruff", "format", "--quiet", *python)
    elif python:
        results["ruff format"] = python_tool("ruff", "format", "--quiet", "--check", *python)
        results["ruff check"] = python_tool("ruff", "check", "--quiet", *python)
        if typed:
            results["mypy"] = python_tool("mypy", *typed)
    for tool, passed in results.items():
        print(f"{tool}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
