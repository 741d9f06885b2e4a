"""A trace's nodes: module calls, the device work that each caused, and a group for what none did."""

import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.names import module_names, operator_name
from spanfold.analysis.layerwise.nodes import TIMES, node_table
from spanfold.analysis.layerwise.owners import Owners
from spanfold.analysis.layerwise.replayed import ReplayedModules
from spanfold.model.arrays import Ints, nullable
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.forest import nearest
from spanfold.model.modules import OUTSIDE
from spanfold.trees.records import Records
from spanfold.trees.walks import at, rolled_up

_CPU, _DEVICE = TIMES.index("cpu_ns"), TIMES.index("device_ns")
_BACKWARD = TIMES.index("backward_cpu_ns") - _CPU


class SpanNodes:
    """Nodes are numbered with calls, device work, calls inside graphs, and an outside group for each step."""

    def __init__(self, records: Records) -> None:
        self._owners = Owners(records)
        self._work = records.take(records.span & records.role.among(*DEVICE_WORK))
        self._launch = self._owners.host.find(self._work.numbers("launch_id"))
        self._calls = np.flatnonzero(self._owners.is_call)
        self._node_of = at(np.cumsum(self._owners.is_call) - 1, self._owners.owner)
        self._replayed = ReplayedModules(
            self._work, self._launch, at(self._node_of, self._launch), len(self._calls) + len(self._work)
        )
        self._source_id = records.source_id

    def table(self, traced: bool) -> pa.Table:
        """The nodes, with siblings in the order of their call or launch; if `traced`, with operators."""
        calls, work, replayed = self._owners.host.take(self._calls), self._work, self._replayed
        operators = self._traced_operators() if traced else self._calls[:0]
        args = self._owners.host.args(np.append(self._calls, operators))
        parent, times, steps = self._attribute()
        names, paths = module_names(calls.labels("name").tolist(), args[: len(calls)])
        traces = {"trace": replayed.traces(self._traces(operators, args[len(calls) :]))} if traced else {}

        def part(first: int, rows: int, shown: tuple[str, ...], **columns: object) -> pa.Table:
            own = {name: times[first : first + rows, TIMES.index(name)] for name in shown}
            return node_table(rows, source_id=pa.repeat(self._source_id, rows), **own, **columns)

        def copied(records: Records, *columns: str) -> dict[str, pa.Array]:
            return {name: records.arrow(name) for name in ("role", "calls", "layer", "step", *columns)}

        outside = {"name": [OUTSIDE] * len(steps), "role": ["group"] * len(steps), "step": nullable(steps)}
        nodes = pa.concat_tables(
            [
                part(0, len(calls), TIMES, name=names, path=paths, **copied(calls)),
                part(len(calls), len(work), TIMES[_DEVICE::_BACKWARD], **copied(work, "name"), **traces),
                part(len(calls) + len(work), len(replayed), TIMES, **replayed.columns()),
                part(len(parent) - len(steps), len(steps), TIMES, **outside),
            ]
        )
        last = len(self._owners.host)
        piece = np.append(np.arange(len(work)), replayed.first_work)
        launched = np.where(self._launch < 0, last, self._launch)[piece]
        called = np.concatenate([self._calls, launched, [last] * len(steps)])
        order = np.lexsort((np.pad(piece, (len(calls), len(steps)), constant_values=(0, len(work))), called))
        return nodes.take(order).set_column(0, "parent", pa.array(at(np.argsort(order), parent[order])))

    def _attribute(self) -> tuple[Ints, Ints, Ints]:
        """Each node's parent and times, and the step of each outside group."""
        owners, calls, work, replayed = self._owners, self._calls, self._work, self._replayed
        host_time = owners.host_time()
        timed = np.flatnonzero(host_time)

        holder = np.append(replayed.holder, self._node_of[timed])
        step = np.append(work.numbers("step"), owners.host.numbers("step")[timed])
        steps, group = np.unique(step[holder < 0], return_inverse=True)
        holder[holder < 0] = len(calls) + len(work) + len(replayed) + group
        callers = at(self._node_of, owners.parent[calls])
        parent = np.concatenate([callers, holder[: len(work)], replayed.parent, np.full(len(steps), -1)])

        own = np.zeros((len(parent), len(TIMES)), np.int64)
        backward = owners.backward * _BACKWARD
        np.add.at(own, (holder[len(work) :], _CPU + backward[timed]), host_time[timed])
        leaves = len(calls) + np.arange(len(work))
        own[leaves, _DEVICE + at(backward, self._launch, 0)] = work.numbers("duration_ns", 0)
        return parent, rolled_up(parent, own), steps

    def _enclosing_operators(self) -> tuple[Ints, Ints]:
        """The innermost operator of each launch, and the one around each span, short of a module; or -1."""
        owners = self._owners
        inner = nearest(owners.parent, owners.is_operator | owners.is_module)
        inner = np.where(at(owners.is_operator.astype(np.int8), inner, 0) > 0, inner, -1)
        return at(inner, self._launch), np.where(owners.is_scope, -1, at(inner, owners.parent))

    def _traced_operators(self) -> Ints:
        innermost, outer = self._enclosing_operators()
        launches = np.bincount(innermost[innermost >= 0], minlength=len(outer))
        return np.flatnonzero(rolled_up(outer, launches))

    def _traces(self, operators: Ints, args: pa.ChunkedArray) -> pa.Array:
        innermost, outer = self._enclosing_operators()
        names = self._owners.host.labels("name").take(operators).tolist()
        traces: dict[int, str | None] = {-1: None}
        for row, above, name, text in zip(
            operators.tolist(), outer[operators].tolist(), names, args.to_pylist(), strict=True
        ):
            own = operator_name(name, text)
            traces[row] = f"{own} <- {traces[above]}" if above >= 0 else own
        return pa.array([traces[row] for row in innermost.tolist()], pa.string())
