"""Packs a finished build into one manylinux wheel, with the libraries that it needs. `./dev wheel` runs this.

The wheel holds an ordinary installation as its "data" folder, which pip unpacks into the environment's prefix. The
bundled libraries lie there too, since the way from there to site-packages differs from one Python to the next.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scikit_build_core.build import prepare_metadata_for_build_wheel

ROOT = Path(__file__).resolve().parents[1]
BUNDLED = "lib/lockstep/bundled"
ABIS = ["openmpi", "mpich", "mpiabi"]
# A build leaves these out where it lacks what they need.
OPTIONAL_PARTS = [
    "bin/lockstep-viewer",
    "bin/lockstep-headless-viewer",
    "lib/lockstep/python/lockstep/_capture.abi3.so",
    *(f"lib/lockstep/liblockstep_mpi_{abi}.so" for abi in ABIS),
]
MPI_LIBRARIES = ["libmpi.so.*", "libmpich.so.*", "libmpi_abi.so.*"]
# Files that the wheel takes from Debian's packages: where to, and from which package.
COPIED_FILES = {
    "share/lockstep/fonts/Roboto-Regular.ttf": "fonts-roboto-unhinted",
    "share/lockstep/fonts/Roboto-Bold.ttf": "fonts-roboto-unhinted",
    "share/lockstep/fonts/DejaVuSansMono.ttf": "fonts-dejavu-core",
    "lib/lockstep/include/dlpack/dlpack.h": "libdlpack-dev",
}
# Packages whose code is linked statically or comes from headers, so that auditwheel does not see it.
COMPILED_IN = ["libcli11-dev", "libimgui-dev", "libstdc++6", "libxxhash-dev", "nlohmann-json3-dev"]


def run(*command: object) -> str:
    """Finds auditwheel, wheel and patchelf beside this Python."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    words = [str(word) for word in command]
    result = subprocess.run(words, env={**os.environ, "PATH": path}, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"make_wheel: {words[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def binaries(folder: Path) -> Iterator[Path]:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            if file.read(4) == b"\x7fELF":
                yield path


def link_empty_library(path: Path, *options: str) -> None:
    """A library without code. Loading it loads those that the options name."""
    run("cc", "-shared", "-s", "-o", path, "-Wl,--no-as-needed", *options, "-x", "c", "/dev/null")


def stage(build: Path, tree: Path) -> Path:
    """Lays out the wheel without other projects' libraries. Returns the installation's place in it."""
    tree.mkdir()
    with contextlib.chdir(ROOT):
        dist_info = prepare_metadata_for_build_wheel(str(tree))
    data = Path(dist_info.replace(".dist-info", ".data"), "data")
    prefix = tree / data
    run("cmake", "--install", build, "--prefix", prefix)
    if missing := [part for part in OPTIONAL_PARTS if not (prefix / part).exists()]:
        sys.exit(f"make_wheel: {build} was built without {', '.join(missing)}. Remove it and run ./dev wheel.")
    run("strip", "--strip-unneeded", *binaries(prefix))
    copy(ROOT / "packaging/lockstep.pth", tree / "lockstep.pth")
    for place, package in COPIED_FILES.items():
        files = map(Path, run("dpkg-query", "--listfiles", package).splitlines())
        copy(next(file for file in files if file.name == Path(place).name), prefix / place)
    # The tracer cannot know the name that auditwheel gives libdw, so it asks for this one.
    link_empty_library(prefix / "lib/lockstep/liblockstep_dw.so", "-ldw")
    return data


def bundle_libraries(tree: Path, data: Path, scratch: Path) -> Path:
    """Returns a new tree, as auditwheel leaves it."""
    run("wheel", "pack", tree, "--dest-dir", scratch)
    (plain,) = scratch.glob("*.whl")
    # auditwheel puts the project's name before this.
    folder = str(data / BUNDLED).removeprefix("lockstep")
    options = [f"--lib-sdir={folder}", "--zip-compression-level=0", *(f"--exclude={name}" for name in MPI_LIBRARIES)]
    run("auditwheel", "repair", *options, "--wheel-dir", scratch / "repaired", plain)
    (repaired,) = scratch.glob("repaired/*.whl")
    run("wheel", "unpack", repaired, "--dest", scratch / "unpacked")
    (unpacked,) = scratch.glob("unpacked/*")
    return unpacked


def accept_every_mpich(prefix: Path) -> None:
    """Debian calls the library libmpich.so.12, and others libmpi.so.12. The loader skips an absent auxiliary one."""
    either = prefix / "lib/liblockstep_any_mpich.so"
    link_empty_library(either, "-Wl,--auxiliary=libmpich.so.12,--auxiliary=libmpi.so.12,-rpath,$ORIGIN")
    for program in prefix.glob("lib/lockstep/*-mpich"):
        run("patchelf", "--replace-needed", "libmpich.so.12", either.name, program)


def set_search_paths(prefix: Path) -> None:
    """Drops the builder's folders, and makes auditwheel's RPATH a RUNPATH, so that LD_LIBRARY_PATH picks the MPI."""
    for binary in binaries(prefix):
        if folders := run("patchelf", "--print-rpath", binary).strip():
            own = ":".join(folder for folder in folders.split(":") if folder.startswith("$ORIGIN"))
            run("patchelf", *(["--set-rpath", own] if own else ["--remove-rpath"]), binary)


def package_of(bundled: Path) -> str:
    original = re.sub(r"-[0-9a-f]{8}\.", ".", bundled.name, count=1)
    return run("dpkg-query", "--search", f"*-linux-gnu/{original}").partition(":")[0]


def add_debian_licences(prefix: Path, folder: Path) -> None:
    parts = [
        *((package_of(library), library.name) for library in (prefix / BUNDLED).iterdir()),
        *((package, Path(place).name) for place, package in COPIED_FILES.items()),
        *((package, "compiled in") for package in COMPILED_IN),
    ]
    index = "What this wheel has from Debian, with each package and its source, which snapshot.debian.org keeps.\n\n"
    for package, part in sorted(parts):
        notice = Path("/usr/share/doc", package, "copyright")
        copy(notice, folder / f"{package}.txt")
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.read_text()):
            copy(Path("/usr/share/common-licenses", name), folder / "common-licenses" / name)
        source = run("dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}", package)
        index += f"{part}: {package}, from {source}\n"
    (folder / "INDEX.txt").write_text(index)


def add_cuda_licence(build: Path, folder: Path) -> None:
    """The collectives' CUDA module holds NVIDIA's static runtime."""
    (compiler,) = re.findall(r"^CMAKE_CUDA_COMPILER:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    toolkit = Path(compiler).resolve().parents[1]
    licences = [*toolkit.glob("EULA.txt"), *toolkit.glob("**/nvidia_cuda_runtime*/**/License.txt")]
    if not licences:
        sys.exit(f"make_wheel: {toolkit} has no EULA.txt, which must go with the CUDA runtime.")
    copy(licences[0], folder / "cuda-runtime.txt")


def make_wheel(build: Path, out: Path, scratch: Path) -> Path:
    data = stage(build, scratch / "staged")
    tree = bundle_libraries(scratch / "staged", data, scratch)
    accept_every_mpich(tree / data)
    set_search_paths(tree / data)
    licences = next(tree.glob("*.dist-info")) / "licenses/third-party"
    add_debian_licences(tree / data, licences)
    if (tree / data / "lib/liblockstep_collectives_cuda.so").exists():
        add_cuda_licence(build, licences)
    else:
        print("make_wheel: built without nvcc, so it has no checksums or corrected collectives for data on a GPU.")
    out.mkdir(parents=True, exist_ok=True)
    for earlier in out.glob("lockstep-*.whl"):
        earlier.unlink()
    run("wheel", "pack", tree, "--dest-dir", out)
    (wheel,) = out.glob("lockstep-*.whl")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build")
    parser.add_argument("out", type=Path, help="where the wheel goes; it replaces Lockstep's earlier ones there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        wheel = make_wheel(arguments.build, arguments.out, Path(scratch))
    print(f"{wheel} ({wheel.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
