"""What llama.cpp's benchmarks measure, whichever way they print it: tests, each with its settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any

from spanfold.model.tree import Node
from spanfold.producers.llama_bench import RESULTS
from spanfold.producers.private import file_name, public_members
from spanfold.readers.ggml.dialect import GgmlDialect, Precedence
from spanfold.readers.text.benchmarks import telling
from spanfold.readers.text.numbers import NUMBER, S, decimal, grouped_number, nanoseconds

# `pp512`, `tg 128`, `pp512+tg128` and `tg128 @ d4096`. ik_llama.cpp writes that depth as `tg128@pp4096`.
TEST = re.compile(
    r"(?=[pt])(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: ?@ ?(?:d|pp)(\d{1,9}))?", re.IGNORECASE | re.ASCII
)
IS_NUMBER = re.compile(NUMBER, re.ASCII).fullmatch
_IS_COUNT = re.compile(r"(\d{1,18})(?:[.,]0)?", re.ASCII).fullmatch
_MEAN = re.compile(r"[\d.,]*(?:['\s]\d{3}[\d.,]*)*")

# The Markdown table's headings for the fields of the other forms.
_HEADINGS = {
    "model_type": "model",
    "backends": "backend",
    "n_gpu_layers": "ngl",
    "n_threads": "threads",
    "split_mode": "sm",
    "no_kv_offload": "nkvo",
    "flash_attn": "fa",
    "use_mmap": "mmap",
    "use_direct_io": "dio",
    "embeddings": "embd",
    "devices": "dev",
    "tensor_split": "ts",
    "tensor_buft_overrides": "ot",
    "no_op_offload": "nopo",
    "no_host": "noh",
}
_NOT_SETTINGS = {
    *(*RESULTS, "samples_ns", "samples_ts", "n_prompt", "n_gen", "n_depth", "test", "speedup"),
    *("pp", "tg", "pl", "n_kv", "t_pp", "speed_pp", "t_tg", "speed_tg", "t", "speed"),
}


class BadRowError(Exception):
    """A row's figures cannot be read. The message says why."""


@dataclass
class Test:
    prompt: int
    generated: int
    # Tokens that were in the context already.
    depth: int
    # The time of each repetition, or their mean alone.
    times_ns: Sequence[int]
    args: dict[str, Any]
    # How many sequences ran side by side, and how many of them had these tokens: a shared prompt is one's.
    batch: int | None = None
    sequences: int = 1
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        if self.prompt and self.generated:
            name = f"mixed pp{self.prompt}+tg{self.generated}"
        else:
            name = f"prefill pp{self.prompt}" if self.prompt else f"decode tg{self.generated}"
        return name + (f" @ d{self.depth}" if self.depth else "") + (f" B={self.batch}" if self.batch else "")


def _count(row: Mapping[str, Any], key: str) -> int:
    if not (whole := _IS_COUNT(text := str(row.get(key, "")))):
        raise BadRowError(f"its {key} is {text[:40]!r}, not a plain whole number")
    return int(whole[1])


def _number(row: Mapping[str, Any], key: str) -> Decimal:
    if not IS_NUMBER(text := str(row.get(key, ""))):
        raise BadRowError(f"its {key} is {text[:40]!r}, not a plain number")
    return decimal(text)


def _mean_rate(cell: str) -> Fraction:
    """The mean in `2,048 ± 0.30`. Where it could be either, the deviation shows which is the decimal mark."""
    mean, deviation = cell[: (end := len(_MEAN.findall(cell)[0]))], cell[end:]
    point, comma = grouped_number(mean, "."), grouped_number(mean, ",")
    if point is not None and comma is not None and point != comma:
        if "," in mean and not {".", ","} & set(deviation):
            raise BadRowError(f"its t/s of {mean!r} could be thousands or a fraction; write it plainly")
        return comma if "," in deviation else point
    if (rate := comma if point is None else point) is None:
        raise BadRowError(f"its t/s is {cell[:40]!r}, not a plain number")
    return rate


def _seconds(tokens: int, per_second: Decimal | Fraction) -> int:
    if not per_second:
        raise BadRowError("its rate is 0")
    return round(tokens * S / per_second)


def llama_bench(row: Mapping[str, Any]) -> list[Test]:
    """A row of llama-bench. The Markdown table has `test` and `t/s`, and the other forms have times."""
    if named := TEST.fullmatch(str(row.get("test", ""))):
        prompt, generated, depth = (int(number or 0) for number in named.groups())
    elif "t/s" in row:
        raise BadRowError(f"its test is {row.get('test', '')!r:.40}, not one like pp512 or tg128")
    else:
        if row.get("model_type") == "":
            raise BadRowError("it names no model, so it is no test")
        prompt, generated = _count(row, "n_prompt"), _count(row, "n_gen")
        depth = _count(row, "n_depth") if "n_depth" in row else 0
    args = {key: row[key] for key in RESULTS if key in row}
    if "t/s" in row:
        times = [_seconds(prompt + generated, _mean_rate(str(row["t/s"])))]
    elif isinstance(samples := row.get("samples_ns"), list) and samples:
        times = [_count({"samples_ns": sample}, "samples_ns") for sample in samples]
    else:
        times = [_count(row, "avg_ns")]
    return [Test(prompt, generated, depth, times, args, settings=_settings(row))]


def batched_bench(row: Mapping[str, Any]) -> list[Test]:
    """A row of llama-batched-bench, which has the batch size `pl`, or of llama-sweep-bench."""
    prompt, generated = _count(row, "pp"), _count(row, "tg")
    batch = _count(row, "pl") if "pl" in row else None
    depths = (0, prompt) if batch else (_count(row, "n_kv"),) * 2
    tests = []
    for key, sizes, depth in zip(("pp", "tg"), ((prompt, 0), (0, generated)), depths, strict=True):
        if tokens := sum(sizes):
            seconds, rate = _number(row, f"t_{key}"), _number(row, f"speed_{key}")
            # A shared prompt is processed once for the whole batch, and only the rate shows it.
            choices = (batch, 1) if batch else (1, max(round(seconds * rate / tokens), 1))
            slack = Decimal("0.00051") * rate + Decimal("0.0051") * seconds
            sequences = next((n for n in choices if abs(n * tokens - seconds * rate) <= slack), None)
            if sequences is None:
                raise BadRowError(f"{tokens} tokens in {seconds} s are not {rate} a second")
            # Tables print milliseconds, so of a short time the rate has more digits.
            precise = len(seconds.as_tuple().digits) >= 3
            time = nanoseconds(str(seconds), S) if precise else _seconds(sequences * tokens, rate)
            args = {"printed_s": float(seconds), "t/s": float(rate)}
            tests.append(Test(*sizes, depth, [time], args, batch, sequences, _settings(row)))
    return tests


def _settings(row: Mapping[str, Any]) -> dict[str, str]:
    settings = {
        _HEADINGS.get(key, str(key)): str(int(value) if isinstance(value, bool) else value)
        for key, value in row.items()
        if key not in _NOT_SETTINGS and value != ""
    }
    if path := settings.pop("model_filename", None):
        settings["file"] = file_name(path)
    # The model tells tests apart best, so it is tried first, and the build last.
    return dict(sorted(settings.items(), key=lambda item: (item[0] != "model", item[0].startswith("build"))))


class Bench(GgmlDialect):
    """Holds a log's tests to its end, as a test is named by the settings in which it differs from others."""

    name = "bench"
    process = "llama.cpp benchmark"
    precedence = Precedence.BENCHMARK
    markers = ()

    def start(self) -> None:
        self._tests: list[tuple[Test, int]] = []
        self._built = 0
        self.has_rows = False

    def take(self, row: Mapping[str, Any], number: int, *, doubted: bool = False) -> None:
        """A row, by the names of the JSON form. One that is `doubted` may be something else, if unsound."""
        try:
            tests = batched_bench(row) if "pp" in row else llama_bench(row)
        except BadRowError as error:
            if not doubted:
                self.skip(str(error), number)
            return
        self._tests += [(test, number) for test in tests]
        self.has_rows = True

    def name_build(self, commit: str, number: str) -> None:
        """A Markdown table's build is printed below it."""
        for test, _ in self._tests[self._built :]:
            test.settings = {**test.settings, "build_commit": commit, "build_number": number}
        self._built = len(self._tests)

    def skip(self, cause: str, number: int) -> None:
        self.notice("damaged", f"skipped a benchmark's row: {cause}", number)
        self.has_rows = True

    def close(self) -> None:
        if not self._tests:
            return
        tests = [test for test, _ in self._tests]
        _hide_private(tests)
        common = {
            key: value
            for key, value in tests[0].settings.items()
            if all(test.settings.get(key) == value for test in tests)
        }
        self._describe(common)
        keys = telling([test.settings for test in tests])
        # Tests are numbered after the log's graphs, so that leaving out a warm-up graph leaves out no test.
        others = (each for each in self.dialects if isinstance(each, GgmlDialect))
        self.steps = max((each.steps for each in others if each.precedence > self.precedence), default=0)
        for test, number in self._tests:
            name = " ".join([test.name, *(f"{k}={test.settings[k]}" for k in keys if k in test.settings)])
            args = test.args | {key: value for key, value in test.settings.items() if key not in common}
            tokens = (test.prompt + test.generated) * test.sequences
            for time in test.times_ns:
                self.add(Node(name, time, calls=1, tokens=tokens, args=args), "tests", number)

    def _describe(self, common: dict[str, str]) -> None:
        metadata = self.builder.metadata
        metadata |= {"settings": common} if common else {}
        if "model" in common:
            metadata["model"] = common["model"]
        if threads := _IS_COUNT(common.get("threads", "")):
            metadata["threads"] = int(threads[1])
        elif any("threads" in test.settings for test, _ in self._tests):
            metadata.pop("threads", None)


def _hide_private(tests: Sequence[Test]) -> None:
    """Settings name tests, so one that the header would not keep, such as an RPC server, becomes a number."""
    numbers: dict[str, int] = {}
    for test in tests:
        public = public_members(test.settings)
        for key, value in test.settings.items():
            if public.get(key) != value:
                test.settings[key] = f"{public.get(key, '')}#{numbers.setdefault(value, len(numbers) + 1)}"
