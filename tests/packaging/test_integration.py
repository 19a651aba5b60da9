"""What an installation offers to other tools: CMake, pkg-config, man, bash and the desktop."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support import jobs
from support.jobs import output_of

CONSUMER = Path(__file__).with_name("consumer")
MPI = jobs.MPIS[-1]


@pytest.fixture(scope="module")
def options_by_command():
    names = re.findall(r"^  (\w+) ", output_of(jobs.LOCKSTEP, "--help"), re.MULTILINE)
    assert {"run", "check", "replay"} <= set(names)
    helps = {name: output_of(jobs.LOCKSTEP, name, "--help") for name in names}
    return {name: set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)) for name, text in helps.items()}


def completions(prefix, line):
    words = line.split(" ")
    typed = f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}"
    script = f'source "$0"; {typed}; _lockstep; echo "${{COMPREPLY[@]}}"'
    completion = prefix / "share/bash-completion/completions/lockstep"
    return set(output_of("bash", "-c", script, completion, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"}).split())


def test_find_package_links_the_collectives(prefix, tmp_path):
    output_of(
        "cmake", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={MPI.cxx}"
    )
    output_of("cmake", "--build", tmp_path)
    assert output_of(*MPI.command(2, tmp_path / "sum")).split() == ["42", "42"]


def test_pkg_config_links_the_collectives(prefix, tmp_path):
    (tmp_path / "prefix").symlink_to(prefix)
    search = {"PKG_CONFIG_PATH": tmp_path / "prefix/lib/pkgconfig"}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "lockstep", env=search))
    output_of(MPI.cxx, "-std=c++20", CONSUMER / "sum.cpp", "-o", tmp_path / "sum", *flags)
    assert output_of(*MPI.command(2, tmp_path / "sum"), env=search).split() == ["42", "42"]


def test_the_manual_page_has_every_command_and_option(prefix, options_by_command):
    result = jobs.run(["man", "--warnings", "--local-file", prefix / "share/man/man1/lockstep.1"], env={"LC_ALL": "C"})
    assert result.stderr == ""
    for name, options in options_by_command.items():
        section = result.stdout.split(f"\n   {name}\n")[1]
        assert all(option in section for option in options - {"--help"}), name


def test_completion_offers_every_command_option_and_choice(prefix, options_by_command):
    assert completions(prefix, "lockstep ") == {*options_by_command, "--help", "--version"}
    for name, options in options_by_command.items():
        assert completions(prefix, f"lockstep {name} --") == options
    assert completions(prefix, "lockstep run --on-hang ") == {"report", "kill"}
    assert "mpirun" in completions(prefix, "lockstep run -- mpiru")
    assert completions(prefix, "lockstep run -- mpirun --") == set()


def test_the_desktop_entry_is_valid_and_names_the_viewer(prefix):
    if not (jobs.BUILD / "bin/lockstep-viewer").exists():
        pytest.skip("the viewer was not built")
    entry = prefix / "share/applications/lockstep.desktop"
    assert output_of("desktop-file-validate", entry) == ""
    assert (prefix / "bin" / re.search(r"^Exec=(\S+)", entry.read_text(), re.MULTILINE)[1]).exists()


def test_no_installed_binary_looks_into_the_build_folder(prefix):
    binaries = [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so")]
    dynamic = subprocess.run(["readelf", "--dynamic", *binaries], capture_output=True, text=True, check=True).stdout
    assert "NEEDED" in dynamic and str(jobs.BUILD) not in dynamic
