"""Which sources are one run: the processes of one file, or the ranks of one job."""

import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from spanfold.model.arrays import integers
from spanfold.model.columns import by_source
from spanfold.model.header import Source
from spanfold.model.profile import Profile, scan
from spanfold.producers.facts import facts

# The code of the warning that a file has no rank numbers, and its reader counted its processes instead.
RANKS_NUMBERED = "nsys-ranks-numbered"
# How long after one rank's recording another's may start, given late profilers and clocks that differ.
# Files in different folders have only their times to go by.
_GAP_IN_FOLDER_NS = 60 * 10**9
_GAP_ACROSS_FOLDERS_NS = 10**9
# A rank is offered to this many of the latest jobs.
_OPEN_JOBS = 64
# On a Unix clock, an earlier time is one that the profiler failed to take.
_YEAR_2001_NS = 10**18

_Times = tuple[int, int]


@dataclass
class _Run:
    sources: list[Source]
    # What tells the members of a job apart. A run that has none takes in no other file.
    ranks: set[int | str]
    # When its first and last records start, on a Unix clock.
    times: _Times | None

    def add(self, other: "_Run") -> None:
        self.sources += other.sources
        self.ranks |= other.ranks
        self.times = _spanning([self.times, other.times])


def runs(profile: Profile) -> dict[str, str]:
    """The name of each source's run, by source id, in the order of recording and then of storing.

    The ranks of a job have the same labels, producer and world size, differ in rank, and were recorded at
    about the same time. Any other file is a run of its own. No two runs have the same name.
    """
    sources = profile.header.sources
    files: dict[Hashable, list[Source]] = defaultdict(list)
    for source in sources:
        files[_file_key(source)].append(source)
    times = _times(profile) if len(files) > 1 else {}
    found: list[_Run] = []
    alike: dict[tuple[str, str, int | None], list[_Run]] = defaultdict(list)
    for members in files.values():
        first = members[0]
        run = _Run(members, _ranks(members), _spanning(times.get(each.id) for each in members))
        (alike[first.labels, first.producer, facts(first).world_size] if run.ranks else found).append(run)
    for (_, _, world_size), parts in alike.items():
        found += _jobs(parts, world_size)
    places = {source.id: (source.serial, place) for place, source in enumerate(sources)}
    found.sort(key=lambda run: (_start(run), min(places[each.id] for each in run.sources)))
    return {source.id: name for run, name in zip(found, _names(found), strict=True) for source in run.sources}


def file_of(source: Source) -> str:
    """The path that the source is called by. The processes of one input are `FILE: PROCESS`."""
    return source.name.partition(": ")[0] if source.producer in ("nsys", "rocprofv3") else source.name


def folder_of(source: Source) -> str:
    """The folder in a source's name, which in a dataset is its `run`."""
    return posixpath.dirname(file_of(source))


def _file_key(source: Source) -> Hashable:
    """Equal for the sources of one file. Names alone can repeat, as between two datasets."""
    has_processes = source.producer in ("nsys", "rocprofv3") or source.dialect == "perfetto"
    return (file_of(source), source.labels, source.base_time_ns) if has_processes else source.id


def has_counted_ranks(sources: Iterable[Source]) -> bool:
    return any(each.code == RANKS_NUMBERED for source in sources for each in source.warnings)


def _ranks(sources: list[Source]) -> set[int | str]:
    """XLA numbers no ranks, and writes a file for each host. Ranks that were only counted join no files."""
    if has_counted_ranks(sources):
        return set()
    if sources[0].dialect == "xplane" and sources[0].rank is None and (host := facts(sources[0]).host):
        return {host}
    return {each.rank for each in sources if each.rank is not None}


def _times(profile: Profile) -> dict[str, _Times | None]:
    found = dict.fromkeys(source.id for source in profile.header.sources if source.clock == "unix")
    for source, batch in by_source(scan(profile, ["source_id", "start_ns"]) if found else ()):
        starts = integers(batch["start_ns"])
        if source in found and len(starts := starts[starts >= _YEAR_2001_NS]):
            found[source] = _spanning([found[source], (int(starts.min()), int(starts.max()))])
    return found


def _spanning(times: Iterable[_Times | None]) -> _Times | None:
    ends = [end for each in times for end in each or ()]
    return (min(ends), max(ends)) if ends else None


def _start(run: _Run) -> float:
    return run.times[0] if run.times else math.inf


def _jobs(parts: list[_Run], world_size: int | None) -> list[_Run]:
    """Files are joined within each folder, and then folders whose times or ranks show them to be one job."""
    folders: dict[str, list[_Run]] = defaultdict(list)
    for part in parts:
        folders[folder_of(part.sources[0])].append(part)
    jobs = [job for each in folders.values() for job in _joined(each, _GAP_IN_FOLDER_NS)]
    ranks = [rank for job in jobs for rank in job.ranks]
    is_whole = len(ranks) == len(set(ranks)) == world_size
    apart = [job for job in jobs if not (job.times or is_whole)]
    return apart + _joined([job for job in jobs if job.times or is_whole], _GAP_ACROSS_FOLDERS_NS)


def _joined(parts: list[_Run], most_gap_ns: int) -> list[_Run]:
    """Each part goes to the job that lacks its ranks and started nearest to it."""
    jobs: list[_Run] = []
    for part in sorted(parts, key=_start):
        fitting = [
            job
            for job in jobs[-_OPEN_JOBS:]
            if job.ranks.isdisjoint(part.ranks)
            and not (job.times and part.times and part.times[0] - job.times[1] > most_gap_ns)
        ]
        if fitting:
            max(fitting, key=_start).add(part)
        else:
            jobs.append(part)
    return jobs


def _names(found: list[_Run]) -> list[str]:
    """A run is called by its folder if it has that to itself, and else by its files."""
    folders = [{folder_of(source) for source in run.sources} for run in found]
    sharers = Counter(folder for each in folders for folder in each)
    names, taken = [], Counter[str]()
    for run, own in zip(found, folders, strict=True):
        files = list(dict.fromkeys(file_of(each) or each.producer or "run" for each in run.sources))
        name = files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"
        if len(own) == 1 and sharers[folder := min(own)] == 1:
            name = folder or name
        while taken[name]:
            taken[name] += 1
            name = f"{name} ({taken[name]})"
        taken[name] = 1
        names.append(name)
    return names
