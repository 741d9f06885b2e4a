"""The calls of modules, and the names by which rules know them."""

import re
from collections.abc import Iterable
from functools import partial

import msgspec
import numpy as np

from spanfold.edit.graphs.captured import Captured
from spanfold.model.arrays import Ints
from spanfold.model.forest import nearest
from spanfold.model.modules import PATH
from spanfold.trees.labels import Labels
from spanfold.trees.records import Records
from spanfold.trees.walks import at

# What surrounds the class: `nn.Module: Linear_3` in a trace, and `Linear(weight=...)` in vLLM's table.
_NOT_CLASS = re.compile(r"^nn\.Module: |_\d+$|\(.*", re.DOTALL)


class _Args(msgspec.Struct):
    path: object = msgspec.field(default=None, name=PATH)


class Modules:
    """Columns with an entry for each module's record, and then for each module around a captured kernel."""

    def __init__(self, records: Records, in_graph: Captured) -> None:
        is_module = records.role.among("module")
        self._count, self._rows, self._in_graph = records.count, np.flatnonzero(is_module), in_graph
        above = at(nearest(records.parent, is_module), records.parent[self._rows])
        callers = at(np.cumsum(is_module) - 1, above).tolist()
        names, args = records.labels("name").take(self._rows).tolist(), records.args(self._rows).to_pylist()
        innermost = []
        for call in in_graph.calls:
            entry = -1
            for module in call.modules:
                callers.append(entry)
                entry = len(names)
                names.append(module.name)
                args.append(module.args)
            innermost.append(entry)
        self._callers, self._innermost = np.array(callers, np.int64), np.array(innermost, np.int64)
        self.names = _labels(names)
        # `layers.3.self_attn.q_proj`, in a live PyTorch profile, and `q_proj`.
        self.paths = _labels(map(_path, args))
        self.attributes = self.paths.map(lambda path: path.rpartition(".")[2])

    def classes(self) -> Labels:
        """The class of each module, after that of its caller: `LlamaForCausalLM/Linear`."""
        own = self.names.map(partial(_NOT_CLASS.sub, ""))
        pairs = zip(own.take(self._callers).tolist(), own.tolist(), strict=True)
        return _labels(f"{caller or ''}/{name}" for caller, name in pairs)

    def by_record(self, group: Ints) -> Ints:
        """From a group for each entry: that of each module, and of each captured kernel's nearest one."""
        found = np.full(self._count, -1, np.int32)
        found[self._rows] = group[: len(self._rows)]
        closest = at(nearest(self._callers, group >= 0), self._innermost)
        found[self._in_graph.rows] = at(group, closest)[self._in_graph.code]
        return found


def _labels(texts: Iterable[str | None]) -> Labels:
    listed = list(texts)
    return Labels.of(np.arange(len(listed)), listed)


def _path(args: str | None) -> str | None:
    if args is None or PATH not in args or not args.startswith("{"):
        return None
    path = msgspec.json.decode(args, type=_Args).path
    return path if isinstance(path, str) and path else None
