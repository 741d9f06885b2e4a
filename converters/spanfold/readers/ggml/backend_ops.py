"""`test-backend-ops perf`: its console lines, its SQL, and its CSV from the builds that gave it times."""

import csv
import re
from collections import Counter
from collections.abc import Mapping

from spanfold.model.tree import Node
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.csv_table import Table, find_table
from spanfold.readers.text.numbers import NUMBER, US, nanoseconds

_BACKEND = re.compile(r"Backend \d{1,4}/\d{1,4}(?:: | \()([^\s)]+)", re.IGNORECASE)
_DEVICE = re.compile(r"Device description: (.*\S)", re.IGNORECASE)
_CASE = re.compile(r"\b([A-Z][A-Z0-9_]{1,63})\((\w+=.*?|)(?:\):|$)")
_FIGURES = re.compile(rf"\b(\d{{1,18}}) runs - ({NUMBER}) us/run(?: - (?:(\d{{1,15}}) kB/run)?.*)?", re.I)
_INSERT = re.compile(r"INSERT INTO test_backend_ops(?: ?\((.*?)\) VALUES ?\((.*)\);)?", re.IGNORECASE)
_CHECKED = re.compile(r"\b(?:OK|FAIL)\b")


class BackendOps(Benchmark):
    """A case is repeated for a set time, so its record is one run, at the mean. Its step is its repeat."""

    producer = "ggml"
    name = "test-backend-ops"
    markers = ("us/run", "(type", "backend 0/0", "backend 0/00", "op_params", "into test_backend_ops")

    def start(self) -> None:
        super().start()
        # A case whose name is printed, and its line. A message may come between it and its figures.
        self._case: tuple[str, str, int] | None = None
        self._table: Table | None = None
        self._in_backend = False
        self._servers: dict[str, int] = {}
        self._repeats = Counter[tuple[str, str]]()

    def feed(self, line: str, number: int) -> bool:
        if insert := _INSERT.search(line):
            self._row(insert[1].lower().replace(",", " ").split() if insert[1] else [], insert[2], number)
        elif table := find_table(line, ("op_name", "op_params")):
            self._table = table
        elif self._table and line.count(self._table.separator) > 2:
            self._row(list(self._table.columns), line, number, self._table.separator, '"')
        else:
            self._console(" ".join(line.split()), number)
        return self._in_backend or bool(self._case or self._table)

    def _console(self, line: str, number: int) -> None:
        if backend := _BACKEND.search(line):
            self.finish()
            self._use({"backend": backend[1]})
            self._in_backend = True
        elif device := _DEVICE.search(line):
            self._use(self.settings | {"device": device[1]})
        self._in_backend &= "backends passed" not in line
        figures, is_unsupported = _FIGURES.search(line), "not supported" in line
        if (case := _CASE.search(line)) and (figures or is_unsupported or "backend" in self.settings):
            if self._case and self._case[:2] != case.groups():
                self.finish()
            self._case = case[1], case[2], number
        if not self._case:
            if "us/run" in line and "backend" in self.settings:
                self._damaged(number)
            return
        op, parameters, _ = self._case
        if figures:
            row = {"n_runs": figures[1], "time_us": figures[2], "memory_kb": figures[3] or ""}
            self._add(op, parameters, row | {"printed": figures[0]}, number)
        elif case and is_unsupported:
            self._unsupported(op, parameters)
        elif case and _CHECKED.search(line, case.end()):
            self._untimed()
        else:
            return
        self._case = None

    def _row(
        self, names: list[str], text: str | None, number: int, comma: str = ",", quote: str = "'"
    ) -> None:
        cells = next(csv.reader([text or ""], delimiter=comma, quotechar=quote, skipinitialspace=True))
        row = dict(zip(names, map(str.strip, cells), strict=False))
        if cells and not any(row.values()):
            return
        if len(cells) < len(names) or not row.get("op_name"):
            self._damaged(number)
            return
        known = {"backend": "backend_name", "device": "device_description", "build": "build_commit"}
        self._use({key: row[column] for key, column in known.items() if row.get(column)})
        op, parameters = row["op_name"], row.get("op_params", "")
        if row.get("test_mode", "perf") != "perf":
            self._untimed()
        elif "time_us" not in row:
            self.no_timings = "this is test-backend-ops' CSV, which has no times; run it with --output sql"
        elif row.get("supported") == "0":
            self._unsupported(op, parameters)
        elif re.fullmatch(NUMBER, row["time_us"]) and row.get("passed") != "0":
            self._add(op, parameters, row, number)
        else:
            self._damaged(number)

    def _use(self, settings: dict[str, str]) -> None:
        """A remote backend is described by its address, and older builds name it so too."""
        if (backend := settings.get("backend", "")).startswith("RPC"):
            settings.pop("device", None)
            if "[" in backend:
                settings["backend"] = f"RPC{self._servers.setdefault(backend, len(self._servers))}"
        self.settings = settings

    def _add(self, op: str, parameters: str, row: Mapping[str, str], number: int) -> None:
        name, time = f"{op}({parameters})", nanoseconds(row["time_us"], US)
        counts = {key: int(row[key]) for key in ("n_runs", "memory_kb") if _is_count(row.get(key, ""))}
        args = {"runs": counts.get("n_runs")} | {k: row[k] for k in ("printed", "flops") if k in row}
        case = Node(name, time, calls=1, role="operator", op=op, shape=parameters, args=args)
        case.bytes = 1024 * counts.get("memory_kb", 0) or None
        backend = self.settings.get("backend", "cases")
        step = self._repeats[backend, name]
        self._repeats[backend, name] += 1
        self.add(Node(name, time, [case], calls=1, role="step", step=step), backend, number)

    def _unsupported(self, op: str, parameters: str) -> None:
        by_backend = self.builder.metadata.setdefault("not_supported", {})
        by_backend.setdefault(self.settings.get("backend", ""), []).append(f"{op}({parameters})")

    def _untimed(self) -> None:
        self.no_timings = "test-backend-ops checked its cases and did not time them; run it with `perf`"

    def _damaged(self, number: int) -> None:
        self.notice(
            "damaged", "skipped a test-backend-ops case that failed, or is cut short or damaged", number
        )

    def finish(self) -> None:
        if self._case:
            self._damaged(self._case[2])
        self._case = None


_is_count = re.compile(r"\d{1,15}").fullmatch
