"""Run every benchmark, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("[a-z]*.py") if "\ndef main(" in path.read_text())

chosen = sys.argv[1:] or NAMES
if unknown := [name for name in chosen if name not in NAMES]:
    sys.exit(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}.")
for name in chosen:
    print(f"\n== {name} ==", flush=True)
    command = f"import benchmarks.{name} as benchmark; benchmark.main()"
    subprocess.run([sys.executable, "-c", command], cwd=FOLDER.parent, check=True)
