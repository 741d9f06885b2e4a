"""Records the two traces of docs/guide.md, by running the guide's own code before and after its change.

python tools/record_guide.py fixtures/guide
"""

import contextlib
import gzip
import re
import sys
import tempfile
from pathlib import Path

from record_example import scrubbed

GUIDE = Path(__file__).parent.parent / "docs/guide.md"

if __name__ == "__main__":
    program, change, *_ = re.findall(
        r"^```python\n(.*?)^```", GUIDE.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    folder = Path(sys.argv[1]).resolve()
    for name, code in (("before", program), ("after", program.replace("\nmodel =", f"\n{change}\nmodel ="))):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            exec(code, {})
            trace = scrubbed(Path("trace.json").read_text("utf-8")).replace("tiny-transformer", name)
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(trace.encode(), mtime=0))
