"""Times whole processes, and prints Markdown tables."""

import contextlib
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

HEADINGS = "| wall s | range | ratio | ratio of bests | CPU s | peak MB | output MB"


@dataclass
class Case:
    title: str
    command: Sequence[str | Path]
    output: Path | None = None
    once: bool = False
    exit_code: int = 0
    walls: list[float] = field(default_factory=list)
    cpus: list[float] = field(default_factory=list)
    peak: int = 0
    size: int = 0

    @property
    def wall(self) -> float:
        return statistics.median(self.walls)

    def run(self) -> None:
        if self.output:
            self.output.unlink(missing_ok=True)
        done = threading.Event()
        with tempfile.TemporaryFile() as log:
            began = time.perf_counter()
            process = psutil.Popen(self.command, stdout=log, stderr=log)
            threading.Thread(target=self._watch, args=(process, done)).start()
            _, status, usage = os.wait4(process.pid, 0)
            self.walls.append(time.perf_counter() - began)
            done.set()
            log.seek(0)
            if os.waitstatus_to_exitcode(status) != self.exit_code:
                sys.exit(f"{self.title} failed:\n{log.read().decode()}")
        self.cpus.append(usage.ru_utime + usage.ru_stime)
        self.peak = max(self.peak, usage.ru_maxrss * 1024)
        self.size = self.output.stat().st_size if self.output else 0

    def _watch(self, process: psutil.Process, done: threading.Event) -> None:
        """The system knows the peak of the largest process; this finds that of all together."""
        while not done.wait(0.25):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                self.peak = max(self.peak, sum(each.memory_info().rss for each in family))


def table(title: str, cases: list[Case], runs: int) -> dict[str, Case]:
    """Run the cases in turns, so that the machine's moods fall on all alike. Ratios are to the first."""
    for turn in range(runs):
        for case in cases:
            if not (turn and case.once):
                case.run()
    print(f"\n### {title}\n\n| {HEADINGS} |\n|---{'|--:' * 7}|")
    for case in cases:
        spread = f"{min(case.walls):.2f} to {max(case.walls):.2f}" if len(case.walls) > 1 else "one run"
        size = f"{case.size / 1e6:,.2f}" if case.size else ""
        ratio, cpu = case.wall / cases[0].wall, statistics.median(case.cpus)
        of_bests = min(case.walls) / min(cases[0].walls)
        figures = f"{case.wall:.2f} | {spread} | {ratio:.2f} | {of_bests:.2f} | {cpu:.1f}"
        print(f"| {case.title} | {figures} | {case.peak / 1e6:,.0f} | {size} |", flush=True)
    return {case.title: case for case in cases}
