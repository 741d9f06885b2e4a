"""Decides which call of a module each host span works for, and whether as part of the backward pass."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, Mask, is_any, run_starts, valid
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.forest import nearest
from spanfold.model.modules import LAYERWISE
from spanfold.model.nesting import Nester
from spanfold.model.profile import Profile
from spanfold.producers import torch
from spanfold.trees import backward
from spanfold.trees.loading import Rows
from spanfold.trees.records import Records, by_source
from spanfold.trees.walks import at

_COLUMNS = (
    *("parent_id", "launch_id", "origin_id", "name", "step", "layer"),
    *("start_ns", "duration_ns", "calls", "relation", "extra"),
)


def sources(profile: Profile) -> Iterator[Records]:
    """The rows that attribution needs, a source at a time."""
    needed = Rows(_needed, ("kind", "role", "category", "relation", "start_ns", "origin_id"))
    return by_source(profile, _COLUMNS, needed)


def _needed(batch: pa.RecordBatch) -> Mask:
    kind, role, category = batch["kind"], batch["role"], batch["category"]
    spans = is_any(kind, "span") & valid(batch["start_ns"]) & ~is_any(batch["relation"], "overlap")
    spans &= is_any(role, "module", "operator", "runtime", "annotation", *DEVICE_WORK)
    totals = is_any(kind, "total") & is_any(category, LAYERWISE) & ~is_any(role, "step")
    needed: Mask = spans | totals | backward.FLOWS.test(batch)
    return needed


class Owners:
    """Arrays over `host`, the host spans in nesting order. Every link in them points to an earlier span.

    A scope is a module's call or one step of the backward pass. A call is a module's span that gets a node:
    one that activation checkpointing runs again does not, and works for the call that it repeats.
    """

    def __init__(self, records: Records) -> None:
        host = records.take(records.span & ~records.role.among(*DEVICE_WORK))
        is_module = host.role.among("module")
        order = np.lexsort((~is_module, -host.numbers("duration_ns", 0), host.numbers("start_ns")))
        self.host = host = host.take(order)
        self.duration = host.numbers("duration_ns", 0)
        self.is_module, self.is_operator = is_module[order], host.role.among("operator")
        self.parent = self._nest()

        is_step = host.labels("name").where(torch.is_backward_step) & self.is_operator
        flows = records.take(records.labels("kind").among("flow"))
        forward = backward.forward_operators(host, self.parent, is_step, flows)
        is_backward = is_step | (forward >= 0)
        self.is_scope = self.is_module | is_backward
        self.scope = nearest(self.parent, self.is_scope)
        self.outer_scope = at(self.scope, self.parent)
        self.backward = nearest(self.parent, is_backward) >= 0

        repeated = self._repeated_calls()
        self.is_call = self.is_module & (repeated < 0)
        self.works_for = np.where(repeated >= 0, repeated, np.where(forward >= 0, forward, self.parent))
        self.owner = nearest(self.works_for, self.is_call)

    def _nest(self) -> Ints:
        """Parents among modules and operators alone: an annotation may cross a module, and so hide it."""
        if not len(self.host):
            return np.empty(0, np.int64)
        start, track = self.host.numbers("start_ns"), self.host.numbers("track_id", -1) + 1
        encloses = (self.is_module | self.is_operator) & (self.duration > 0)
        return Nester().feed(track, start, start + self.duration, encloses, np.zeros_like(encloses))[0]

    def _repeated_calls(self) -> Ints:
        """For a module called during the backward pass, its latest call outside one, or -1."""
        modules = np.flatnonzero(self.is_module)
        # `Linear_2` is one instance, unless two classes share a name, as LoRA's and torch's do. The name of
        # the calling module tells those apart.
        name = self.host.labels("name").codes.astype(np.int64)
        caller = at(name, self.outer_scope[modules], 0)
        by_both = self._latest_forward(modules, name[modules] << 32 | caller)
        return np.where(by_both >= 0, by_both, self._latest_forward(modules, name[modules]))

    def _latest_forward(self, modules: Ints, key: Ints) -> Ints:
        order = np.argsort(key, kind="stable")
        modules, first = modules[order], run_starts(key[order])
        again = self.backward[modules]
        latest = modules[np.maximum.accumulate(np.where(first | ~again, np.arange(len(modules)), 0))]
        repeated = np.full(len(self.host), -1)
        repeated[modules] = np.where(again & ~self.backward[latest], latest, -1)
        return repeated

    def host_time(self) -> Ints:
        """Each scope's time less that of the scopes in it, and that of outermost operators in no scope."""
        own = np.where(self.is_scope | (self.is_operator & (self.parent < 0)), self.duration, 0)
        root = nearest(self.parent, self.parent < 0)
        inner = np.flatnonzero(self.is_scope & (self.parent >= 0))
        holder = np.where(self.outer_scope[inner] >= 0, self.outer_scope[inner], root[inner])
        np.subtract.at(own, holder, self.duration[inner])
        return own
