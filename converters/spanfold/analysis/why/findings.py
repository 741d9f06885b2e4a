"""The few sentences that open a summary and a report. Every rule is here; docs/why-slow.md lists them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from spanfold.analysis.base.work import misleading_cut, timed_work
from spanfold.analysis.steps.table import one_off
from spanfold.analysis.summary import names
from spanfold.analysis.summary.devices import Work
from spanfold.analysis.summary.lanes import imbalance
from spanfold.analysis.summary.subject import Subject
from spanfold.analysis.why import collectives, idle, tables
from spanfold.edit.graphs import captured
from spanfold.model.arrays import NULL
from spanfold.model.columns import DEVICE_WORK
from spanfold.support.figures import amount
from spanfold.support.shorten import shorten
from spanfold.trees.labels import Labels
from spanfold.trees.walks import at

_MOST = 5
# The shares of the devices' time, first work to last, from which a loss is worth a sentence.
_NOTABLE, _NOTABLE_WAITING = 0.10, 0.05
# The share of all work from which one operator, or work that has none, is.
_DOMINANT = 0.25
# That one of fewer names than this is large says nothing.
_FEWEST = 3
_NEARLY_ALL, _MOST_OF = 0.9, 0.5
# A rank is named if the others waited for it this many times as long as for any other.
_STRAGGLER = 2
_CAUSES = {
    idle.HOST: "waiting for the host",
    idle.SHORT_GAP: "in short gaps between kernels",
    idle.OTHER: "waiting for events or other streams",
}
_LONGEST_NAME = 60


class Finding(NamedTuple):
    text: str
    command: str


class _Candidate(NamedTuple):
    """`size` is the time that the sentence is about. Cycles are no time, and come last."""

    size: float
    text: str
    options: str


class Devices(NamedTuple):
    """`rows` are those of the table by device. The rest is time, summed over devices.

    The largest `operators`, and `kernels` that have none, leave out communication and earlier launches.
    """

    rows: list[dict[str, Any]]
    idle: dict[str, int]
    operators: Counter[str]
    kernels: Counter[str]
    uncaptured: int
    work: int

    def total(self, column: str) -> int:
        return sum(row[column] for row in self.rows)


def devices(subject: Subject) -> Devices:
    """From the records that the tree has loaded: each further scan would cost as much as all the rules."""
    records = subject.records
    is_work = records.span & records.role.among(*DEVICE_WORK)
    is_work &= ~records.labels("relation").among("overlap", "alternative")
    if not is_work.any():
        return Devices([], {}, Counter(), Counter(), 0, 0)
    launch = records.launch[is_work]
    kept = is_work.copy()
    kept[launch[launch >= 0]] = True
    with_launches = records.take(kept)
    with_launches.need("start_ns", "launch_op", "extra")
    pieces = with_launches.take(is_work[kept])
    work = Work(pieces)
    launched = at(with_launches.numbers("start_ns"), with_launches.launch[is_work[kept]], NULL)

    op, length = work.records.labels("op"), work.end - work.start
    op = op.replace(~op.present, work.records.labels("launch_op"))
    counted = length * ~(work.communicates | work.before)
    return Devices(
        sorted((row for _, row in work.parts()), key=tables.by_rank),
        idle.by_cause(work, launched[timed_work(pieces)]),
        _sums(op, counted),
        _sums(work.records.labels("name"), counted * ~op.present),
        captured.uncaptured_ns(with_launches)[0],
        int(length.sum()),
    )


def findings(subject: Subject, arguments: str = "IN") -> list[Finding]:
    """At most five, largest first. `arguments` is how a command names the profile."""
    found = [_Candidate(excess, text, "--by lane") for text, excess in imbalance(subject)]
    if first := subject.once(one_off):
        found.append(_Candidate(first.excess, first.text, f"--steps {first.next_step}-"))
    on_devices = subject.once(devices)
    if window := on_devices.total("window_ns"):
        found += _device_work(on_devices, window)
        if not misleading_cut(subject.profile.header):
            found += (*_idle(on_devices, window), *_communication(subject, on_devices, window))
    else:
        found += _operator(subject)
    found.sort(key=lambda each: -each.size)
    return [Finding(each.text, f"spanfold summary {arguments} {each.options}") for each in found[:_MOST]]


def _percent(share: float) -> str:
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _idle(devices: Devices, window: int) -> Iterator[_Candidate]:
    idle_ns = devices.total("idle_ns")
    if idle_ns < _NOTABLE * window:
        return
    kinds = {str(row["device"]).partition(" ")[0] for row in devices.rows}
    noun = kinds.pop() if kinds in ({"GPU"}, {"TPU"}) else "device"
    # A rank may have a file for each time that the profiler ran.
    count = len(
        {(row["source_id"] if row["rank"] is None else row["rank"], row["device"]) for row in devices.rows}
    )
    text = f"The {noun} was" if count == 1 else f"The {count:,} {noun}s were"
    text += f" idle {_percent(idle_ns / window)} of the time"
    [(cause, total)] = Counter(devices.idle).most_common(1)
    if cause in _CAUSES and total > _MOST_OF * idle_ns:
        text += f", {'nearly all' if total >= _NEARLY_ALL * idle_ns else 'most'} of it {_CAUSES[cause]}"
    yield _Candidate(idle_ns, f"{text}.", "--by idle")


def _communication(subject: Subject, devices: Devices, window: int) -> Iterator[_Candidate]:
    if (exposed := devices.total("exposed_communication_ns")) >= _NOTABLE * window:
        text = f"Communication ran with no computation beside it {_percent(exposed / window)} of the time."
        yield _Candidate(exposed, text, "--by collective")
    if len(devices.rows) < 2 or devices.total("communication_ns") < _NOTABLE_WAITING * window:
        return
    kinds, ranks, _ = subject.once(collectives.collectives)
    caused = sorted(((row["caused"] or 0, row["name"]) for row in ranks.to_pylist()), reverse=True)
    if (waiting := sum(time for time, _ in caused)) >= _NOTABLE_WAITING * window:
        text = f"Ranks waited in collectives {_percent(waiting / window)} of the time"
        if caused[0][0] >= max(_STRAGGLER * caused[1][0], _MOST_OF * waiting):
            text += f", mostly for {caused[0][1]}"
        yield _Candidate(waiting, f"{text} ({collectives.presence(kinds)}).", "--by collective")


def _device_work(devices: Devices, window: int) -> Iterator[_Candidate]:
    """Graph replays that lack their capture, or else the largest operator. Communication has its own rule."""
    _, _, operators, kernels, replayed, whole = devices
    if replayed and replayed >= _DOMINANT * whole:
        text = (
            f"Graph replays took {_percent(replayed / whole)} of device time, and their capture is missing."
        )
        yield _Candidate(replayed, text, "--by op --capture FILE")
        return
    for name, time in (operators + kernels).most_common(1) if len(operators + kernels) >= _FEWEST else ():
        if time >= max(_DOMINANT * whole, _NOTABLE * window):
            yield _largest(name, time, whole, "device", "ns", "--by op" if name in operators else "--by name")


def _operator(subject: Subject) -> Iterator[_Candidate]:
    """With no timeline of a device, the largest operator by self time, on the basis that operators have."""
    records = subject.records
    is_work = records.role.among("operator", *DEVICE_WORK) & ~records.aside.present & ~records.lane.present
    if not is_work.any() or len({source.producer for source in records.header.sources}) > 1:
        return
    basis = records.labels("basis")
    leading = "device" if (is_work & basis.among("device")).any() else "wall"
    section = basis.among(leading) & ~records.aside.present & ~records.lane.present
    name, owner, _ = names.operators(records, subject.layer_token)
    for unit, column in (("ns", "self_ns"), ("cycles", "self_cycles")):
        own = records.numbers(column, 0) * section
        if sums := _sums(name, own * np.append(is_work, False)[owner]):
            [(top, time)] = sums.most_common(1)
            if len(sums) >= _FEWEST and time >= _DOMINANT * own.sum():
                yield _largest(top, time, int(own.sum()), leading, unit, "--by op")
            return


def _sums(name: Labels, amounts: Any) -> Counter[str]:
    """Only the largest few, as there may be millions of names."""
    sums = np.bincount(name.codes, amounts * name.present)
    largest = np.argsort(-sums, kind="stable")[:_FEWEST].tolist()
    return Counter({str(name.texts[code]): int(sums[code]) for code in largest if sums[code]})


def _largest(name: str, time: int, whole: int, basis: str, unit: str, options: str) -> _Candidate:
    of = f"{basis} {'time' if unit == 'ns' else unit} ({amount(time, unit)})"
    text = f"{shorten(name, _LONGEST_NAME)} took {_percent(time / whole)} of {of}."
    return _Candidate(time if unit == "ns" else 0, text, options)
