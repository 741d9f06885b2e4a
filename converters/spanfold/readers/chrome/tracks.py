"""Names and orders a trace's processes and threads, from its metadata events and from what ran on them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from spanfold.model.header import Track
from spanfold.readers.chrome.decode import SPAN_PHASES, EventClass

_DEVICE_LABEL = re.compile(r"(?!CPU)(?:[A-Z]PU|MTIA|MLU|MUSA) \d+")
_HOST_ROLES = {"operator", "step"}
_DEVICE_ROLES = {"kernel", "copy"}


class _Declaration(msgspec.Struct):
    name: Any = None
    pid: Any = None
    tid: Any = None
    args: Any = None


class Tracks:
    """The tracks that have events. An id is the same whether it is written as a number or as text."""

    def __init__(self, classes: Sequence[EventClass], metadata: Iterable[bytes], source_id: str) -> None:
        self._declared: dict[tuple[str, ...], Any] = {}
        self._labels: dict[str, dict[str, None]] = defaultdict(dict)
        for text in metadata:
            self._declare(text)
        self._roles: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
        threads: dict[str, dict[tuple[str, bool], EventClass]] = defaultdict(dict)
        for each in classes:
            if each.phase != "M":
                pid, tid, is_async = _key(each)
                threads[pid].setdefault((tid, is_async), each)
                if each.phase in SPAN_PHASES:
                    self._roles[pid,].add(each.role)
                    self._roles[pid, tid].add(each.role)

        self.all: list[Track] = []
        self._ids: dict[tuple[str, str, bool], int] = {}
        for pid in sorted(threads, key=lambda pid: self._rank("process_sort_index", pid)):
            written = next(iter(threads[pid].values())).pid
            labels = ", ".join(self._labels[pid])
            process = Track(
                len(self.all), None, source_id, self._process_name(written), _json(written), "", labels
            )
            self.all.append(process)
            for key in sorted(threads[pid], key=lambda k: (self._rank("thread_sort_index", pid, k[0]), k[1])):
                each = threads[pid][key]
                name = self._thread_name(each) + " (async)" * key[1]
                self._ids[pid, *key] = len(self.all)
                self.all.append(
                    Track(len(self.all), process.id, source_id, name, process.pid, _json(each.tid))
                )

    def id_of(self, each: EventClass) -> int:
        return self._ids.get(_key(each), 0)

    def is_device(self, pid: int | str | None) -> bool:
        """Whether a process stands for a device. In a container, host and device can share a pid."""
        labels, roles = self._labels[str(pid)], self._roles[str(pid),]
        if "CPU" in labels or roles & _HOST_ROLES:
            return False
        only_work = bool(roles & _DEVICE_ROLES) and roles <= _DEVICE_ROLES | {"annotation", "sync"}
        return only_work or any(map(_DEVICE_LABEL.fullmatch, labels))

    def _declare(self, text: bytes) -> None:
        try:
            event = msgspec.json.decode(text, type=_Declaration)
        except msgspec.ValidationError:
            return  # a number beyond a float's range names nothing; the event itself stays in the header
        if not isinstance(event.args, dict) or not isinstance(event.name, str):
            return
        if event.name == "process_labels":
            self._labels[str(event.pid)][str(event.args.get("labels", ""))] = None
        owner = (str(event.pid), str(event.tid)) if event.name.startswith("thread") else (str(event.pid),)
        self._declared[event.name, *owner] = event.args.get("name", event.args.get("sort_index"))

    def _rank(self, declaration: str, *owner: str) -> tuple[bool, float, int, str]:
        index = self._declared.get((declaration, *owner))
        known = isinstance(index, int | float)
        return not known, index if known else 0, len(owner[-1]) or 1 << 30, owner[-1]  # type: ignore[return-value]

    def _process_name(self, pid: int | str | None) -> str:
        declared = str(self._declared.get(("process_name", str(pid))) or "").strip()
        if self.is_device(pid):  # Kineto names a device after the host's program
            unlabelled = declared if _DEVICE_LABEL.search(declared) else _named("GPU", pid)
            return next(filter(_DEVICE_LABEL.fullmatch, self._labels[str(pid)]), unlabelled)
        return declared or _named("process", pid)

    def _thread_name(self, each: EventClass) -> str:
        owner = (str(each.pid), str(each.tid))
        declared = str(self._declared.get(("thread_name", *owner)) or "").strip()
        return declared or _named("stream" if self._roles[owner] & _DEVICE_ROLES else "thread", each.tid)


def _key(each: EventClass) -> tuple[str, str, bool]:
    return str(each.pid), str(each.tid), each.phase in ("b", "e")


def _named(noun: str, number: int | str | None) -> str:
    if number is None or number == "":
        return f"(no {noun})"
    return f"{noun} {number}" if isinstance(number, int) or number.isdecimal() else number


def _json(value: int | str | None) -> str:
    return "" if value is None else msgspec.json.encode(value).decode()
