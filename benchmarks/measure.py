"""Every case runs in a new process, so that its peak memory is its own."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

PROJECT = Path(__file__).parents[1]


def reference(path: str) -> Path:
    return Path(os.environ["SCENEVIEWS_REFERENCE"], path)


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float
    facts: dict[str, Any] = field(default_factory=dict)
    output: str = ""

    def each(self, count: float) -> Self:
        return replace(self, seconds=self.seconds / count)

    def row(self, case: str, *peers: Self, **facts: Any) -> str:
        ratio = f"{min(peer.seconds for peer in peers) / self.seconds:.1f}x" if peers else ""
        also = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in (self.facts | facts).items())
        return f"| {case} | {self.seconds:.3g} | {self.megabytes:.0f} | {ratio} | {also} |"


def python(*arguments: object, peers: str = "new") -> Result:
    """The whole process, start-up included."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [PROJECT, PROJECT / ".peers" / peers]))}
    environment["SCENEVIEWS_CACHE"] = str(Path("cache").absolute())
    with Path("output.log").open("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Result(seconds, usage.ru_maxrss / 1024, output=log.read())


def command(*arguments: object) -> Result:
    return python("-m", "sceneviews", *arguments)


def call(case: str, *arguments: object, peers: str = "new") -> Result:
    """Run `module.function` of this package, which returns what `timed` measured, or nothing."""
    module, function = case.split(".")
    program = (
        f"import json, benchmarks.{module} as m; open('facts', 'w').write(json.dumps(m.{function}(*{arguments!r})))"
    )
    whole = python("-c", program, peers=peers)
    facts = json.loads(Path("facts").read_text()) or {}
    return Result(facts.pop("seconds", whole.seconds), whole.megabytes, facts)


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[dict[str, Any], Any]:
    """The least time of several, and the last result."""
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return {"seconds": min(times)}, result


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
