"""Fuzzes one reader with atheris: `python tools/fuzz.py TARGET [--seconds N] [--work DIRECTORY]`.

An input is read, scanned and written as Perfetto and Chrome output. Only `SpanfoldError` may come of it.
libFuzzer saves an input that raises anything else, hangs or runs out of memory in the work directory;
`python tools/fuzz.py TARGET --replay FILE` runs it again.
"""

import argparse
import contextlib
import gzip
import importlib
import io
import itertools
import os
import pkgutil
import runpy
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("SPANFOLD_SHARED", ROOT.parent / "shared"))
MOST_BYTES = 1 << 14
SECONDS_AN_INPUT = 20
MEMORY_MB = 2048

# A target's input format, and the folders and suffixes of its seeds. `any` recognises the format itself.
TARGETS = {
    "chrome": ("chrome", ("kineto", "chrome"), ""),
    "qnn": ("qnn", ("qnn",), ""),
    "qnn-binary": ("qnn", ("qnn",), (".log", ".bin")),
    "ggml": ("ggml", ("ggml", "ggml-more"), ""),
    "executorch": ("executorch", ("executorch",), ""),
    "litert": ("litert", ("litert",), ""),
    "trtexec": ("trtexec", ("trtexec",), ""),
    "kt": ("kt", ("kt", "ktransformers"), ""),
    "layerwise": ("layerwise", ("layerwise",), ""),
    "estimate": ("estimate", ("estimate", "hyperparallel"), ""),
    "nsys": ("nsys", (), ""),
    "xplane": ("xplane", ("xplane",), (".pb", "cpu-steps.xplane.pb.gz")),
    "rocprof": ("rocprof", ("rocpd",), ""),
    "perfetto": ("perfetto", ("perfetto-in",), (".pftrace", ".pftrace.gz")),
    "protobuf": ("stored", (), ""),
    "arrow": ("stored", (), ""),
    "parquet": ("stored", (), ""),
    "any": (None, (), ""),
}
_JSON_WORDS = (
    *(f'"{key}":' for key in ("ph", "name", "cat", "pid", "tid", "ts", "dur", "args", "id", "traceEvents")),
    *(f'"ph":"{phase}",' for phase in "XBEbenisftMCI"),
    *("},{", "null", "inf", "N/A", "1e999", "9223372036854775807", "-9223372036854775808", "\\ud800"),
)


def convert(data: bytes, format: str | None) -> None:
    from spanfold.errors import SpanfoldError
    from spanfold.model.columns import COMPACT
    from spanfold.model.profile import scan
    from spanfold.readers import read_stream
    from spanfold.readers.input import Options
    from spanfold.writers import chrome, flame, perfetto

    with contextlib.suppress(SpanfoldError):
        profile = read_stream("input", io.BytesIO(data), format, Options())
        for batch in scan(profile, COMPACT.names, None):
            batch.validate(full=True)
        for writer in (perfetto, chrome):
            with contextlib.suppress(SpanfoldError):
                writer.write(flame.draw(profile, None), io.BytesIO())


def samples(folders: tuple[str, ...], suffixes: str | tuple[str, ...]) -> Iterator[bytes]:
    """The start of each fixture and shared sample that lies in one of `folders`, or in any."""
    for root in (ROOT / "fixtures", SHARED / "formats"):
        for path in sorted(root.rglob("*")):
            wanted = not folders or set(folders) & set(path.relative_to(root).parts)
            if wanted and path.is_file() and path.name.endswith(suffixes) and path.suffix != ".md":
                opener = gzip.open if path.suffix == ".gz" else open
                with contextlib.suppress(EOFError), opener(path, "rb") as stream:
                    yield stream.read(MOST_BYTES)


def seeds(target: str) -> Iterator[bytes]:
    from spanfold.errors import SpanfoldError
    from spanfold.readers import read_stream
    from spanfold.readers.input import Options

    format, folders, suffixes = TARGETS[target]
    made = runpy.run_path(str(ROOT / "tests/readers/constructed.py"))
    if target in made:  # real files are too large, and of no use once cut
        yield made[target]()
        yield from samples(folders, suffixes) if folders else ()
        return
    if format != "stored":
        yield from samples(folders, suffixes)
        return
    suffix = {"protobuf": "spanfold"}.get(target, target)  # these have no checksums to stop a changed file
    yield from (path.read_bytes() for path in (ROOT / "fixtures/v1").glob(f"*.{suffix}"))
    writer = importlib.import_module(f"spanfold.writers.{target}")
    for data in itertools.islice(samples(folders, suffixes), 20):
        with contextlib.suppress(SpanfoldError):
            sink = io.BytesIO()
            writer.write(read_stream("seed", io.BytesIO(data), None, Options()), sink)
            if sink.tell() <= MOST_BYTES:
                yield sink.getvalue()


def instrument(format: str | None) -> None:
    """Import the readers with coverage, before anything imports them without."""
    with atheris.instrument_imports(include=["spanfold"], exclude=["spanfold.model.profile_pb2"]):
        package = importlib.import_module("spanfold.readers" + (f".{format}" if format else ""))
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
        for name in ("readers.text.logs", "writers.perfetto", "writers.chrome"):
            importlib.import_module(f"spanfold.{name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "spanfold-fuzz")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    options = parser.parse_args()
    format = TARGETS[options.target][0]
    os.environ["SPANFOLD_JOBS"] = "1"
    warnings.simplefilter("ignore")
    if options.replay:
        convert(options.replay.read_bytes(), format)
        return

    instrument(format)
    work = options.work / options.target
    corpus, words = work / "corpus", work / "words"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(options.target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    words.write_text("".join('"' + "".join(f"\\x{ord(c):02x}" for c in word) + '"\n' for word in _JSON_WORDS))
    flags = {
        "max_total_time": options.seconds,
        "max_len": MOST_BYTES,
        "timeout": SECONDS_AN_INPUT,
        "rss_limit_mb": MEMORY_MB,
        "artifact_prefix": f"{work}{os.sep}",
        "dict": words,
        "print_final_stats": 1,
    }
    arguments = [sys.argv[0], str(corpus), *(f"-{name}={value}" for name, value in flags.items())]
    atheris.Setup(arguments, lambda data: convert(data, format))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
