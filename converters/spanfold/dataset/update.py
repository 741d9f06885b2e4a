"""Brings a dataset up to date with its inputs."""

import contextlib
import dataclasses
import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from spanfold.dataset import duplicates, layout
from spanfold.dataset.earlier import version_of
from spanfold.dataset.locator import find
from spanfold.dataset.runners import Runner, runner
from spanfold.dataset.store import NOTHING, Origin, Store
from spanfold.dataset.task import Outcome, Settings, Task
from spanfold.errors import SpanfoldError, warn
from spanfold.model import header
from spanfold.readers import rocprof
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
    # For each converted input that held another recording before, the run in which that one now is.
    kept: dict[str, str] = field(default_factory=dict)


def update(named: Sequence[str], directory: str, settings: Settings, scheduler: str | None) -> Report:
    store = Store(directory)
    store.check()
    tasks = _tasks(named, directory, settings)
    with runner(scheduler) as run:
        report = _Update(store, run, tasks, set(named)).perform()
    if len(report.skipped) == len(tasks):
        cause = (
            "has a run that is asked for; check --where" if settings.where else "is a profile; check the path"
        )
        raise SpanfoldError(f"{', '.join(named)}: no file there {cause}")
    return report


def _tasks(named: Sequence[str], directory: str, settings: Settings) -> list[Task]:
    if not named or STANDARD_STREAM in named:
        raise SpanfoldError("a dataset is made from files, directories or globs; name one or more")
    for location in named:
        if is_within(location, directory):
            raise SpanfoldError(
                f"{location}: this input is in the dataset {directory}; choose another directory"
            )
    found = (file for file in expand(named, [directory]) if not is_within(file, directory))
    parts = dict(each for file in found for each in _recordings(file))
    files = list(parts)
    tasks: dict[str, Task] = {}
    for file, (run, name) in zip(files, layout.names(files, named), strict=True):
        if settings.redact:
            run, name = f"run-{layout.digest(run)[:8]}", f"input-{layout.digest(name)[:8]}"
        path = absolute(file)
        key = layout.key(run, name, path)
        tasks.setdefault(path, Task(file, path, f"{run}/{name}", directory, key, settings, parts[file]))
    return list(tasks.values())


def _recordings(location: str) -> list[tuple[str, tuple[str, ...]]]:
    """rocprofv3 adds each process's CSV files to one folder. Those that are stored must not be so again."""
    groups = rocprof.processes(location) if os.path.isdir(location) else []  # noqa: PTH112
    return [(str(paths[0]), tuple(path.name for path in paths)) for paths in groups] or [(location, ())]


def _with_stored(task: Task, stored: dict[str, Origin]) -> Task:
    """An input that is stored in the run `a/traces` stays there when it is named from `a`."""
    key = next((key for key in stored if layout.run_of(key).endswith(f"/{layout.run_of(task.key)}")), None)
    name = f"{layout.run_of(key)}/{posixpath.basename(task.name)}" if key else task.name
    return dataclasses.replace(task, key=key or task.key, name=name, stored=stored)


def _is_current(task: Task) -> bool:
    return task.stored.keys() == {task.key} and task.stored[task.key].stamp == task.stamp


class _Update:
    def __init__(self, store: Store, run: Runner, tasks: list[Task], required: set[str]) -> None:
        self._store, self._run, self._required = store, run, required
        self._inputs = [task.location for task in tasks]
        self._failed: dict[str, str] = {}
        self._skipped: set[str] = set()
        self._kept: dict[str, str] = {}
        self._fresh: set[str] = set()
        self._origins: dict[str, Origin] = {}
        self._survey({task.key for task in tasks})
        self._refuse_mixing(tasks[0].settings.redact)
        stored: dict[str, dict[str, Origin]] = defaultdict(dict)
        for key, origin in self._origins.items():
            stored[posixpath.basename(key)][key] = origin
        tasks = [_with_stored(task, stored[posixpath.basename(task.key)]) for task in tasks]
        self._tasks = {
            task.key: task for task in in_threads(self._versioned, tasks, _LOOKUPS) if task.version
        }

    def perform(self) -> Report:
        due = [task for task in self._tasks.values() if not _is_current(task)]
        tried: set[str] = set()
        # A change can leave another input's copy as the only one, which then has to be converted too.
        while True:
            tried.update(task.key for task in due)
            self._convert(self._numbered(due))
            orphans = duplicates.orphans(self._origins)
            if not (due := [self._tasks[key] for key in orphans if key in self._tasks and key not in tried]):
                break
        for key in (key for key in orphans if key not in self._tasks):
            warn(f"{self._name(key)}: the inputs that held its records have changed; convert it again")
            self._remove(key)
        self._upgrade()
        if layout.TEXT_KEY not in self._origins and layout.would_collide(self._origins):
            self._store.put(layout.TEXT_KEY, NOTHING, Origin(b"", "", {}))
        self._warn_of_shared_runs()
        self._warn_of_kept_labels()
        written = [self._origins[key] for key in self._tasks if key in self._fresh and key in self._origins]
        if len(written) == len(self._tasks) > 0 and not any(origin.sources for origin in written):
            warn("the cut keeps nothing of any input")
        return self._report()

    def _refuse_mixing(self, redact: bool) -> None:
        """Redacted rows must not replace whole ones, nor private rows join those that are to be shared."""
        if any(each.input and each.redacted != redact for each in self._origins.values()):
            state, advice = ("not ", "convert it into") if redact else ("", "add --redact, or choose")
            raise SpanfoldError(
                f"{self._store.directory}: this dataset is {state}redacted; {advice} a new directory"
                + " with --redact" * redact
            )

    def _versioned(self, task: Task) -> Task:
        try:
            return dataclasses.replace(task, version=version_of(task.location, task.parts))
        except SpanfoldError as error:
            self._failed[task.location] = str(error)
            return task

    def _survey(self, expected: set[str]) -> None:
        self._look_at(keys := self._store.keys())
        if strays := [key for key in keys if key not in self._origins and key not in expected]:
            warn(
                f"{self._store.directory}: queries may fail on {counted(len(strays), 'file')}, damaged or "
                f"not of the dataset, such as {strays[0]}; keep other files elsewhere"
            )

    def _look_at(self, keys: Sequence[str]) -> None:
        for key, origin in zip(keys, in_threads(self._store.origin, keys, _LOOKUPS), strict=True):
            if origin:
                self._origins[key] = origin
            else:
                self._origins.pop(key, None)

    def _numbered(self, tasks: list[Task]) -> list[Task]:
        """A run starts a new generation when a file of its latest one is to be replaced."""
        serial = 1 + max((origin.serial for origin in self._origins.values()), default=0)
        latest: dict[str, int] = defaultdict(lambda: 1)
        for key, origin in self._origins.items():
            run = layout.run_of(key)
            first_run = run.removesuffix(f"~{origin.generation}")
            latest[first_run] = max(latest[first_run], origin.generation + (run != first_run))
        for task in tasks:
            for origin in (each for each in task.stored.values() if each.version != task.version):
                run = layout.run_of(task.key)
                latest[run] = max(latest[run], origin.generation + 1)
        return [
            dataclasses.replace(task, serial=serial, generation=latest[layout.run_of(task.key)])
            for task in tasks
        ]

    def _upgrade(self) -> None:
        """Files of earlier releases that were not made again get this release's columns."""
        old = {key: origin for key, origin in self._origins.items() if origin.minor < header.MINOR}
        for done, (key, origin) in enumerate(old.items(), 1):
            try:
                self._store.rewrite(key, origin)
            except SpanfoldError as error:
                warn(f"not brought up to this release's columns, so queries may fail: {error}")
            progress.report("rewriting older files", done, len(old))
        if with_rows := [
            self._name(key) for key, each in old.items() if not each.minor and not each.duplicate
        ]:
            warn(f"launch_op and launch_shape are null until these are converted again: {listed(with_rows)}")

    def _convert(self, tasks: list[Task]) -> None:
        waiting = {task.key: task for task in tasks}
        try:
            with contextlib.closing(self._run(tasks)) as outcomes:
                for task, outcome in outcomes:
                    self._accept(task, outcome)
                    del waiting[task.key]
                    progress.report("converting", len(tasks) - len(waiting), len(tasks))
        finally:
            # Also after Ctrl-C, which may come between a worker's writing a file and its saying so.
            self._note(list(waiting.values()))
            for key in (key for task in tasks for key in {task.key, *task.stored}):
                self._store.tidy(key)
            self._drop_duplicates()

    def _note(self, tasks: list[Task]) -> None:
        """Finds out what the workers did."""
        self._look_at(
            [key for task in tasks for key in {task.key, *task.stored, *task.earlier_keys.values()}]
        )
        for task in tasks:
            if (
                (origin := self._origins.get(task.key))
                and origin.stamp == task.stamp
                and not origin.duplicate
            ):
                self._fresh.add(task.key)
            for key in self._origins.keys() & task.earlier_keys.values():
                self._kept[task.location] = layout.run_of(key)

    def _accept(self, task: Task, outcome: Outcome) -> None:
        self._note([task])
        for message in outcome.warnings:
            warn(message)
        if task.key in self._fresh:
            return
        # A file that was a profile last time has been damaged, whatever it looks like now.
        expected = task.location in self._required or task.key in self._origins
        if outcome.unwanted:
            self._skipped.add(task.location)
        elif outcome.foreign and not expected and not task.settings.strict:
            warn(f"skipped {outcome.error}")
            self._skipped.add(task.location)
        else:
            self._failed[task.location] = outcome.error or (
                f"{task.location}: its worker wrote a file that is not in {self._store.directory} here; "
                "use S3, or a disk that every machine has at the same path"
            )

    def _drop_duplicates(self) -> None:
        verdicts = list(duplicates.verdicts(self._origins, self._fresh))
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
            if (locator := self._origins[key].locator) and (found := find(locator, key)):
                return found
        return "/".join(layout.names_in(key))

    def _remove(self, key: str) -> None:
        self._store.remove(key)
        del self._origins[key]

    def _warn_of_kept_labels(self) -> None:
        stored = [(task, self._origins[key]) for key, task in self._tasks.items() if key in self._origins]
        untouched = [(task, origin) for task, origin in stored if origin.version == task.version]
        if kept := [
            task.location for task, each in untouched if task.settings.labels not in ({}, each.labels)
        ]:
            warn(
                f"{counted(len(kept), 'input')} already stored and unchanged, and so not given these labels: "
                f"{listed(kept, 3)}; each keeps the labels that it was stored with"
            )

    def _warn_of_shared_runs(self) -> None:
        examples: dict[str, dict[str, str]] = {}
        for key, origin in self._origins.items():
            if origin.locator:
                examples.setdefault(layout.run_of(key), {}).setdefault(origin.locator.folder, key)
        for run in sorted({layout.run_of(key) for key in self._fresh}):
            if len(keys := examples.get(run, {}).values()) > 1:
                warn(
                    f"the run {run!r} has inputs from several directories, such as "
                    f"{listed(list(map(self._name, keys)))}; to tell them apart, convert the one above them"
                )

    def _report(self) -> Report:
        report = Report(skipped=[each for each in self._inputs if each in self._skipped])
        report.kept = {each: self._kept[each] for each in self._inputs if each in self._kept}
        report.failed = {each: self._failed[each] for each in self._inputs if each in self._failed}
        for key, task in self._tasks.items():
            if task.location in self._failed or task.location in self._skipped:
                continue
            if self._origins[key].duplicate:
                report.duplicates.append(task.location)
            else:
                (report.converted if key in self._fresh else report.unchanged).append(task.location)
        return report
