"""Runs the benchmarks: every bench_NAME.py here, or those whose names are given."""

import subprocess
import sys
from pathlib import Path

scripts = {path.stem.removeprefix("bench_"): path for path in sorted(Path(__file__).parent.glob("bench_*.py"))}
names = sys.argv[1:] or list(scripts)
unknown = [name for name in names if name not in scripts]
if unknown:
    sys.exit(f"no benchmark named {', '.join(unknown)}; there are {', '.join(scripts)}")

failed = []
for name in names:
    print(f"\n== {name} ==", flush=True)
    if subprocess.run([sys.executable, scripts[name]], check=False).returncode != 0:
        failed.append(name)
if failed:
    sys.exit(f"could not finish: {', '.join(failed)}")
