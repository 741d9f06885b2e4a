"""Records the two traces of docs/guide.md, by running the guide's own code before and after its fix.

Other work on the machine lengthens steps, so each program runs several times. The trace that is kept is
the one whose longest step is shortest.

python tools/record_guide.py fixtures/guide
"""

import contextlib
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from record_example import scrubbed

GUIDE = Path(__file__).parent.parent / "docs/guide.md"
TRIES = 6


def block(language: str) -> str:
    return GUIDE.read_text("utf-8").split(f"```{language}\n")[1].partition("```")[0]


def record(program: str) -> str:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("train.py").write_text(program, "utf-8")
        subprocess.run([sys.executable, "train.py"], check=True, capture_output=True)
        return scrubbed(Path("trace.json").read_text("utf-8"))


def longest_step(trace: str) -> float:
    events = json.loads(trace)["traceEvents"]
    return float(max(event["dur"] for event in events if event["name"].startswith("ProfilerStep#")))


if __name__ == "__main__":
    before = block("python")
    slow, fast = (line[1:] for line in block("diff").splitlines())
    for name, program in (("before", before), ("after", before.replace(slow, fast))):
        steadiest = min((record(program) for _ in range(TRIES)), key=longest_step)
        trace = steadiest.replace("tiny-transformer", name)
        Path(sys.argv[1], f"{name}.json.gz").write_bytes(gzip.compress(trace.encode(), mtime=0))
