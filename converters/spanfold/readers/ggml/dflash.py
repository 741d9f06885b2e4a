"""ik_llama's `statistics dflash SECTION:` lines, printed after each server request."""

import re

from spanfold.model.tree import Node
from spanfold.readers.ggml.dflash_tree import KV_NODES, MAIN_NODES, Counters, nested
from spanfold.readers.ggml.dialect import COUNT
from spanfold.readers.ggml.drafting import Drafting, Report
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

_SECTION = re.compile(r"statistics dflash ([a-z_ ]{1,40}):\s*")
# `k=v`, `a/b=1/2` or `group(a/b)=1/2`.
_ITEM = re.compile(r"(?<![\w/(])([\w/]++)(?:\(([\w/]++)\))?=(\S*?),?( ms,?)?(?:\s+|$)")
_IS_NUMBER, _IS_COUNT = re.compile(NUMBER).fullmatch, re.compile(COUNT).fullmatch

# Sections that only regroup the others, or hold no times.
_UNTIMED = ("detail", "features", "hot")
_SUMS = ("kv.total", "kv workspace.total", "internal.total", f"{MAIN_NODES}.total", f"{MAIN_NODES}.profiled")
_SAME_GROUP = {"kv_cache": "kv", "draft kv traffic": MAIN_NODES}
_SAME_TIMER = {
    "kv.up_f": "kv.upload_f",
    "kv.up_p": "kv.upload_p",
    "decode.prepare": "internal.prepare",
    "llama_decode.total": "draft.decode",
    f"{MAIN_NODES}.graph_compute": "internal.compute",
}
# The timers that `calls(...)` and `bytes(...)` count for.
_COUNTED = {
    "prepare": "prep.total",
    "cache": "kv",
    "read": "kv.read",
    "feature": "kv.upload_f",
    "pos": "prep.pos",
    "mask": "prep.mask",
}
_MOST_SECTIONS = 64


class DFlash(Drafting):
    name = "dflash"
    process = "DFlash"
    markers = ("statistics dflash", *Drafting.markers)

    def start(self) -> None:
        super().start()
        self._open: Report | None = None
        self._sections: dict[str, str] = {}
        self._counters = Counters()
        self.server.before_finish.append(self.close)

    def reads(self, kind: str) -> bool:
        return kind == "dflash"

    def feed(self, line: str, number: int) -> bool:
        if section := _SECTION.search(line):
            if section[1] in self._sections or len(self._sections) >= _MOST_SECTIONS:
                self.close()
            self._open = self._open or Report(Node(self.name), self.server.thread, number, requests=0)
            text = self._sections[section[1]] = line[section.end() :].strip()
            if section[1] not in _UNTIMED and not _read_section(section[1], text, self._counters):
                self.notice("damaged", "part of a DFlash line is cut short or damaged; skipped it", number)
        elif report := self.report(line, number):
            self.close()
            self._open = report
        return False

    def close(self) -> None:
        if not self._open:
            return
        report, sections, counters = self._open, self._sections, self._counters
        self._open, self._sections, self._counters = None, {}, Counters()
        for stage in report.tree.children:
            counters.times[stage.name], counters.calls[stage.name] = stage.duration_ns or 0, stage.calls or 0
            if stage.tokens is not None:
                counters.tokens[stage.name] = stage.tokens
        if "kv" in sections and "stages" not in sections:
            self.notice("cut-short", "a DFlash report is cut short before its 'stages' line", report.line)
        if sections and report.requests > 1:
            self.notice(
                "earlier-requests",
                f"begin, draft and accept cover {report.requests:,} requests here and the timers inside them "
                "only the last; give the log from the server's start",
                report.line,
            )
        if counters.times:
            self.place(report._replace(tree=nested(counters, sections | (report.tree.args or {}))))


def _read_section(section: str, text: str, counters: Counters) -> bool:
    """Add a line's times and counts. Returns whether all of it could be read."""
    sound, timed = True, 0
    # A bare `calls=`, `rows=` or `bytes=` belongs to the times before it.
    owner, keys = "", list[str]()
    for label, members, listed, unit in _ITEM.findall(text):
        names, values = (members or label).split("/"), listed.split("/")
        if unit:
            owner = _SAME_GROUP.get(label if members else section, label if members else section)
            keys = [_SAME_TIMER.get(key := f"{owner}.{name}", key) for name in names]
            if len(keys) == len(values) and all(map(_IS_NUMBER, values)):
                timed += 1
                for key, value in zip(keys, values, strict=True):
                    if key not in _SUMS:
                        counters.times[key] = nanoseconds(value, MS)
            else:
                sound, keys = False, []
        elif label in ("calls", "rows", "bytes", "chunks"):
            counted = [_COUNTED.get(name, "") for name in names] if members else keys
            sound &= _read_counts(label, counted, owner, values, counters)
        elif not listed or (_IS_NUMBER(values[0]) and not _IS_COUNT(values[0])):
            sound = False
    return sound and timed > 0


def _read_counts(label: str, keys: list[str], owner: str, values: list[str], counters: Counters) -> bool:
    if not all(map(_IS_COUNT, values)):
        return False
    # One count can stand for a group of timers, but each kind of node has its own.
    if len(values) == 1 and len(keys) > 1 and owner not in (KV_NODES, MAIN_NODES):
        keys = [owner]
    if len(values) != len(keys):
        return False
    # `calls` on the decode line never restarts. `chunks` follows it and does.
    counts = {"rows": counters.tokens, "bytes": counters.bytes}.get(label, counters.calls)
    counts.update(zip(keys, map(int, values), strict=True))
    return True
