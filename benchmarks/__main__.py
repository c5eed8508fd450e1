"""python -m benchmarks [SUITE ...]: print a Markdown table for each suite."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import suites

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="SUITE", help=f"{', '.join(suites.ALL)}; by default all but gpu")
names = parser.parse_args().names or [name for name in suites.ALL if name != "gpu"]
if unknown := set(names) - suites.ALL.keys():
    parser.error(f"no such suite: {', '.join(unknown)}")
if "SCENEVIEWS_REFERENCE" not in os.environ:
    sys.exit("set SCENEVIEWS_REFERENCE to the folder of real data; docs/development.md lists what it holds")
os.environ["SCENEVIEWS_REFERENCE"] = str(Path(os.environ["SCENEVIEWS_REFERENCE"]).absolute())

for name in names:
    print(f"\n## {name}\n\n| Case | Seconds | Peak MB | Against the faster peer | Also |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for row in suites.ALL[name]():
            print(row, flush=True)
