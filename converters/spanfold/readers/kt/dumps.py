"""Stats dicts in text: JSON or Python `repr`, on one line or many, alone or inside a log."""

import re
from dataclasses import dataclass, field

from spanfold.errors import SpanfoldError
from spanfold.readers.kt import PRODUCER, SIGNATURE
from spanfold.readers.kt.counters import BadStatsError, snapshot
from spanfold.readers.kt.series import STATS, Series
from spanfold.readers.text import documents
from spanfold.readers.text.logs import Dialect
from spanfold.support import limits

_FIRST_KEY = re.compile(r"""["'](?:enabled|layers|layer_idx|(?:wrapper|tp\.\d{1,9})\.[\w.]{1,200})["'] ?:""")
_STRUCTURE = re.compile(r"""[{}]|["'](enabled|layers)["'] ?:""")
_CONTENT = re.compile(r"""["'{}]""")
_OPENING = re.compile(r"""["']enabled["'] ?: ?\w{4,5},\s{0,99}["']layers["'] ?: ?\{""")


@dataclass
class _Dump:
    """A dict whose closing brace has not come yet."""

    line: int
    # It has a line for each key, as `json.dump` with `indent` writes, and each may have a log prefix.
    indented: bool
    parts: list[str] = field(default_factory=lambda: ["{"])
    size: int = 0
    depth: int = 1
    keys: set[str] = field(default_factory=set)


class Dumps(Dialect):
    producer = PRODUCER
    name = STATS
    markers = tuple(quote + key for quote in "\"'" for key in ("enabled", "layers", "layer_idx", "wrapper."))
    looked_at = limits.LINE_BYTES

    def start(self) -> None:
        self._series = Series(self.builder, STATS, self.options.cumulative)
        self._dump: _Dump | None = None

    def feed(self, line: str, number: int) -> bool:
        at = 0
        if self._dump and line.strip():
            if not (content := _CONTENT.search(line)):
                self._finish(self._dump)
            elif self._dump.indented:
                at = content.start()
        while True:
            if self._dump is None:
                if not (key := _FIRST_KEY.search(line, at)):
                    return False
                brace = line.rfind("{", at, key.start())
                enclosed = brace >= 0 and line.find("}", brace, key.start()) < 0
                at = brace + 1 if enclosed else key.start()
                self._dump = _Dump(number, indented=not enclosed and key[0].startswith('"'))
            at = self._extend(self._dump, line, at)
            if self._dump:
                return True

    def close(self) -> None:
        if self._dump:
            self._finish(self._dump)
        self.no_timings = self._series.close()

    def _extend(self, dump: _Dump, line: str, start: int) -> int:
        """Take as much of the line as belongs to the dump, and return where the rest begins."""
        for token in _STRUCTURE.finditer(line, start):
            if key := token[1]:
                if dump.depth == 1 and key not in dump.keys:
                    dump.keys.add(key)
                    continue
                # This key belongs to the next dict, so the open one never ends.
                brace = line.rfind("{", start, token.start())
                end = token.start() if brace < 0 else brace
            else:
                dump.depth += 1 if token[0] == "{" else -1
                if dump.depth:
                    continue
                end = token.end()
            dump.parts.append(line[start:end])
            self._finish(dump)
            return end
        dump.parts.append(line[start:] + "\n")
        dump.size += len(line) - start + 1
        if dump.size > limits.LINE_BYTES:
            self._finish(dump)
        return len(line)

    def _finish(self, dump: _Dump) -> None:
        self._dump = None
        text, place = "".join(dump.parts), f"line {dump.line}"
        cut_early = dump.depth and (
            _OPENING.search(text) or (self._series.steps and "\n" not in text.strip())
        )
        if not (cut_early or SIGNATURE.search(text)):
            return  # Some other dict, such as a trainer's settings.
        try:
            if dump.depth:
                raise BadStatsError("it is cut short or broken by other output; dump it to a file of its own")
            taken = snapshot(documents.parse(text, self.source, dump.line), self.builder.notices, place)
        except (BadStatsError, SpanfoldError) as error:
            cause = str(error).removeprefix(f"{self.source.name}: ").removeprefix(f"{place}: ")
            self.builder.notices.add("kt-damaged-stats", f"a KT stats dict was skipped: {cause}", place)
            self._series.skip()
        else:
            self._series.add(taken, place)
