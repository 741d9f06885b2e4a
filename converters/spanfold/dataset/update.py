"""Brings a dataset up to date with its inputs."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import msgspec

from spanfold.dataset import duplicates, layout
from spanfold.dataset.runners import Runner, runner
from spanfold.dataset.store import NOTHING, Origin, Store
from spanfold.dataset.task import Outcome, Settings, Task, stamp
from spanfold.dataset.trail import follow, trail_of
from spanfold.errors import SpanfoldError, warn
from spanfold.readers.input.locate import absolute, expand, is_within
from spanfold.support import progress
from spanfold.support.files import STANDARD_STREAM
from spanfold.support.text import counted, listed
from spanfold.support.workers import in_threads

# Looking at a file is mostly waiting, on S3 above all.
_LOOKUPS = 16


@dataclass
class Report:
    """What became of each input."""

    converted: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


def update(named: Sequence[str], directory: str, settings: Settings, scheduler: str | None) -> Report:
    store = Store(directory)
    store.check()
    tasks = _tasks(named, directory, settings)
    with runner(scheduler) as run:
        report = _Update(store, run, tasks, set(named)).perform()
    if len(report.skipped) == len(tasks):
        raise SpanfoldError(f"{', '.join(named)}: no file there is a profile; check the path")
    return report


def _tasks(named: Sequence[str], directory: str, settings: Settings) -> list[Task]:
    if not named or STANDARD_STREAM in named:
        raise SpanfoldError("a dataset is made from files, directories or globs; name one or more")
    for location in named:
        if is_within(location, directory):
            raise SpanfoldError(
                f"{location}: this input is in the dataset {directory}; choose another directory"
            )
    files = [file for file in expand(named, [directory]) if not is_within(file, directory)]
    tasks: dict[str, Task] = {}
    for file, (run, name) in zip(files, layout.names(files, named), strict=True):
        path = absolute(file)
        key = layout.key(run, name, path)
        tasks.setdefault(path, Task(file, path, f"{run}/{name}", directory, key, settings))
    return list(tasks.values())


def _in_its_run(task: Task, stored: str | None) -> Task:
    """An input that is stored in the run `a/traces` stays there when it is named from `a`."""
    if stored is None or not (run := layout.run_of(stored)).endswith(f"/{layout.run_of(task.key)}"):
        return task
    return dataclasses.replace(task, key=stored, name=f"{run}/{PurePosixPath(task.name).name}")


def _without_path(key: str, origin: Origin) -> Origin:
    name = "/".join(layout.names_in(key)).encode()
    return msgspec.structs.replace(origin, input=name, trail=trail_of(os.fsdecode(origin.input)))


class _Update:
    def __init__(self, store: Store, run: Runner, tasks: list[Task], required: set[str]) -> None:
        self._store, self._run, self._required = store, run, required
        self._inputs = [task.location for task in tasks]
        self._failed: dict[str, str] = {}
        self._skipped: set[str] = set()
        self._fresh: set[str] = set()
        self._heirs: set[str] = set()
        self._has_text_key = False
        self._origins = self._survey({task.key for task in tasks})
        # The files that release 1.0 wrote.
        self._old = [key for key, origin in self._origins.items() if origin.trail is None]
        self._origins |= {key: _without_path(key, self._origins[key]) for key in self._old}
        stored = {PurePosixPath(key).name: key for key in self._origins}
        tasks = [_in_its_run(task, stored.get(PurePosixPath(task.key).name)) for task in tasks]
        self._tasks = {task.key: task for task in in_threads(self._stamped, tasks, _LOOKUPS) if task.stamp}

    def perform(self) -> Report:
        due = [task for task in self._tasks.values() if not self._is_current(task)]
        tried: set[str] = set()
        self._bequeath(due)
        # A change can leave another input's copy as the only one, which then has to be converted too.
        while True:
            tried.update(task.key for task in due)
            self._convert(due)
            orphans = duplicates.orphans(self._origins)
            if not (due := [self._tasks[key] for key in orphans if key in self._tasks and key not in tried]):
                break
        for key in (key for key in orphans if key not in self._tasks):
            warn(f"{self._name(key)}: the inputs that held its records have changed; convert it again")
        self._upgrade()
        if not self._has_text_key and layout.would_collide(self._origins):
            self._store.put(layout.TEXT_KEY, NOTHING, Origin(b"", "", {}))
        self._warn_of_shared_runs()
        written = [self._origins[key] for key in self._tasks if key in self._fresh and key in self._origins]
        if len(written) == len(self._tasks) > 0 and not any(origin.sources for origin in written):
            warn("the cut keeps nothing of any input")
        return self._report()

    def _stamped(self, task: Task) -> Task:
        try:
            return dataclasses.replace(task, stamp=stamp(task.location, task.settings))
        except SpanfoldError as error:
            self._failed[task.location] = str(error)
            return task

    def _survey(self, expected: set[str]) -> dict[str, Origin]:
        keys = self._store.keys()
        found = dict(zip(keys, in_threads(self._store.origin, keys, _LOOKUPS), strict=True))
        if strays := [key for key in keys if not found[key] and key not in expected]:
            warn(
                f"{self._store.directory}: queries may fail on {counted(len(strays), 'file')}, damaged or "
                f"not of the dataset, such as {strays[0]}; keep other files elsewhere"
            )
        self._has_text_key = found.pop(layout.TEXT_KEY, None) is not None
        return {key: origin for key, origin in found.items() if origin}

    def _upgrade(self) -> None:
        """Files of 1.0 that were not made again get this release's columns, and lose their input's path."""
        old = [key for key in self._old if key in self._origins and key not in self._fresh]
        for key in old:
            try:
                self._store.copy(key, key, self._origins[key])
            except SpanfoldError as error:
                warn(f"not brought up to this release's columns: {error}")
        if with_rows := [self._name(key) for key in old if not self._origins[key].duplicate]:
            warn(f"launch_op and launch_shape are null until these are converted again: {listed(with_rows)}")

    def _is_current(self, task: Task) -> bool:
        return task.key in self._origins and self._origins[task.key].stamp == task.stamp

    def _convert(self, tasks: list[Task]) -> None:
        waiting = {task.key for task in tasks}
        try:
            with contextlib.closing(self._run(tasks)) as outcomes:
                for task, outcome in outcomes:
                    self._accept(task, outcome)
                    waiting.remove(task.key)
                    progress.report("converting", len(tasks) - len(waiting), len(tasks))
        finally:
            # Also after Ctrl-C, which may come between a worker's writing a file and its saying so.
            for key, origin in zip(waiting, in_threads(self._store.origin, waiting, _LOOKUPS), strict=True):
                self._note(self._tasks[key], origin)
            for task in tasks:
                self._store.tidy(task.key)
            self._drop_renamed()
            self._drop_duplicates()

    def _note(self, task: Task, origin: Origin | None) -> None:
        if origin and origin.stamp == task.stamp and not origin.duplicate:
            self._origins[task.key] = origin
            self._fresh.add(task.key)

    def _accept(self, task: Task, outcome: Outcome) -> None:
        self._note(task, self._store.origin(task.key))
        for message in outcome.warnings:
            warn(message)
        if task.key in self._fresh:
            return
        # A file that was a profile last time has been damaged, whatever it looks like now.
        expected = task.location in self._required or task.key in self._origins
        if outcome.foreign and not expected and not task.settings.strict:
            warn(f"skipped {outcome.error}")
            self._skipped.add(task.location)
        else:
            self._failed[task.location] = outcome.error or (
                f"{task.location}: its worker wrote a file that is not in {self._store.directory} here; "
                "use S3, or a disk that every machine has at the same path"
            )

    def _drop_renamed(self) -> None:
        """An input that is named from another directory has another run, and its old file must go."""
        current = {
            PurePosixPath(key).name: key for key, task in self._tasks.items() if self._is_current(task)
        }
        for key in [key for key in self._origins if current.get(PurePosixPath(key).name, key) != key]:
            self._remove(key)

    def _drop_duplicates(self) -> None:
        verdicts = list(duplicates.verdicts(self._origins, self._fresh, self._heirs))
        names = {key: self._name(key) for each in verdicts for key in (each.key, each.rival)}
        for verdict in verdicts:
            key, name, rival = verdict.key, names[verdict.key], names[verdict.rival]
            if verdict.cause == "copy":
                self._origins[key] = self._store.vacate(key, self._origins[key])
                warn(f"{name}: left out, as {rival} has the same records")
                continue
            self._remove(key)
            if verdict.cause == "clash":
                self._failed[name] = (
                    f"{name}: it and {rival} are parts of one source, which a dataset holds once; "
                    f"leave it out, or delete {self._store.location(verdict.rival)}"
                )

    def _name(self, key: str) -> str:
        if key in self._tasks:
            return self._tasks[key].location
        with contextlib.suppress(OSError):
            if (trail := self._origins[key].trail) and (found := follow(trail, key)):
                return found
        return "/".join(layout.names_in(key))

    def _remove(self, key: str) -> None:
        self._store.remove(key)
        del self._origins[key]

    def _bequeath(self, due: list[Task]) -> None:
        """Rows that are about to be replaced go to a copy that relies on them, whose input may be gone."""
        absent = {
            key: each for key, each in self._origins.items() if each.duplicate and key not in self._tasks
        }
        for task in due:
            if (old := self._origins.get(task.key)) is None or old.duplicate:
                continue
            if heir := next((key for key in absent if absent[key].sources == old.sources), None):
                self._origins[heir] = self._store.fill(heir, absent.pop(heir), task.key)
                self._heirs.add(heir)

    def _warn_of_shared_runs(self) -> None:
        examples: dict[str, dict[str, str]] = {}
        for key, origin in self._origins.items():
            if origin.trail:
                examples.setdefault(layout.run_of(key), {}).setdefault(origin.trail.folder, key)
        for run in sorted({layout.run_of(key) for key in self._fresh}):
            if len(keys := examples.get(run, {}).values()) > 1:
                warn(
                    f"the run {run!r} has inputs from several directories, such as "
                    f"{listed(list(map(self._name, keys)))}; to tell them apart, convert the one above them"
                )

    def _report(self) -> Report:
        report = Report(skipped=[each for each in self._inputs if each in self._skipped])
        report.failed = {each: self._failed[each] for each in self._inputs if each in self._failed}
        for key, task in self._tasks.items():
            if task.location in self._failed or task.location in self._skipped:
                continue
            if self._origins[key].duplicate:
                report.duplicates.append(task.location)
            else:
                (report.converted if key in self._fresh else report.unchanged).append(task.location)
        return report
