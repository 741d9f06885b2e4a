"""Flat JSON objects of timings: alone, in a list, a line each, in a stream or among a log's lines."""

import re
from typing import Any, ClassVar

from spanfold.errors import SpanfoldError
from spanfold.readers.ggml.bench import Bench
from spanfold.readers.ggml.dialect import GgmlDialect
from spanfold.readers.text import documents
from spanfold.support import limits

_BODY = re.compile(r"""(?:[^{}"']++|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')*+""")
_CONTENT = re.compile(r"""["'{}]|$""")
_MOST_LINES = 1 << 14


def quoted(*keys: str) -> tuple[str, ...]:
    """Markers for the keys, in JSON and as Python prints a dict."""
    return tuple(f"{quote}{key}{quote}" for key in keys for quote in "\"'")


class Objects(GgmlDialect):
    """Finds each object by a key, and reads it from its opening brace or else from that key on."""

    looked_at = limits.LINE_BYTES
    keys: ClassVar[tuple[str, ...]]

    def start(self) -> None:
        self._key = re.compile(rf"""["'](?:{"|".join(self.keys)})["']\s?:""")
        self._lines: list[str] = []
        self._opened = 0

    def take(self, fields: dict[str, Any], number: int) -> None:
        raise NotImplementedError

    def feed(self, line: str, number: int) -> bool:
        at = 0
        if self._lines and line.strip():
            # A log's prefix may stand before a key. The lines of a list of numbers have none.
            content = _CONTENT.search(line)
            at = content.start() if content and content[0] else 0
        while self._lines or (at := self._find(line, at, number)) >= 0:
            body = _BODY.match(line, at)
            assert body
            self._lines.append(body[0])
            at = body.end()
            if at == len(line) and len(self._lines) < _MOST_LINES:
                return True
            self._finish(is_whole=line.startswith("}", at))
        return False

    def _find(self, line: str, at: int, number: int) -> int:
        if not (key := self._key.search(line, at)):
            return -1
        self._opened = number
        return self.opening(line, at, key.start())

    def opening(self, line: str, at: int, key: int) -> int:
        """Where to begin reading the object that has a key at `key`."""
        brace = line.rfind("{", at, key)
        body = _BODY.match(line, brace + 1)
        return brace + 1 if brace >= 0 and body and body.end() > key else key

    def _finish(self, is_whole: bool) -> None:
        text, self._lines = "\n".join(self._lines), []
        try:
            fields = documents.parse(f"{{{text}}}", self.source) if is_whole else None
        except SpanfoldError:
            fields = None
        if isinstance(fields, dict):
            self.take(fields, self._opened)
        else:
            cause = "skipped a JSON object of timings that is cut short or damaged"
            self.notice("damaged", cause, self._opened)

    def close(self) -> None:
        if self._lines:
            self._finish(is_whole=False)


class BenchObjects(Objects):
    """Hands the JSON and JSONL of the benchmarks to `Bench`."""

    name = "bench"
    # The first and last keys that each tool prints, and the first that it needs when they are sorted.
    keys = ("build_commit", "samples_ts", "samples_ns", "avg_ns", "n_prompt", "n_kv_max", "n_kv", "speed_pp")
    markers = quoted(*keys)

    def take(self, fields: dict[str, Any], number: int) -> None:
        has_times = fields.keys() & {"avg_ns", "avg_ts", "t_pp", "t_tg"}
        self.other(Bench).take(fields, number, doubted=not has_times)
