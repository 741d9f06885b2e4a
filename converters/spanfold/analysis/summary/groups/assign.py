"""The group that rules give each record.

A record that no pattern matches takes the group of what encloses or launched it. Groups are numbered in the
order of their file, and -1 is none.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Literal

import numpy as np

from spanfold.analysis import names
from spanfold.analysis.summary.groups.modules import Modules
from spanfold.analysis.summary.groups.rules import ENOUGH_PLACED, Patterns, Rules, built_in
from spanfold.edit.graphs.captured import captured
from spanfold.errors import SpanfoldError
from spanfold.model.arrays import Ints
from spanfold.model.columns import DEVICE_WORK
from spanfold.producers.patterns import Words
from spanfold.trees.labels import Labels
from spanfold.trees.records import Floats, Records
from spanfold.trees.walks import at

# These are named after files, classes and counters, which say little about the work inside them.
_UNMATCHED_ROLES = ("function", "module", "step", "layer")
# Attention as one operator, whatever it is made of; and the products of attention that is written out.
_WHOLE_ATTENTION = ("aten::*scaled_dot_product*", "*ScaledDotProduct*Backward*")
_HEAVY = ("matmul", "attention core")
_BATCHED_PRODUCTS = ("aten::bmm", "aten::baddbmm")


class Column(Words):
    """A text column, ready to be matched."""

    def __init__(self, labels: Labels) -> None:
        super().__init__(labels.texts)
        self.codes = labels.codes


def first_match(spellings: Sequence[Column], patterns: Patterns, unless: Patterns | None = None) -> Ints:
    """The position of the first group that matches each row, or -1."""
    best = np.full(len(spellings[0].codes), len(patterns), np.int32)
    for words in spellings:
        first = np.full(len(words), len(patterns), np.int32)
        for position, name in reversed(list(enumerate(patterns))):
            first[words.match(patterns[name]) & ~words.match((unless or {}).get(name, ()))] = position
        if (first < len(patterns)).any():
            best = np.minimum(best, first[words.codes])
    return np.where(best < len(patterns), best, -1)


def shared_question(*sides: "Sorter") -> Literal["block", "kind"]:
    """By block if all sides know where their matrix products are, and else whichever they know more of."""
    placed = min(side.placed(otherwise=0) for side in sides)
    known = min(_share_named(side.kinds, side.work, otherwise=0) for side in sides)
    return "block" if placed >= ENOUGH_PLACED or placed > known else "kind"


class Sorter:
    """Keep one to ask several questions of the same records, as they share most of their work."""

    def __init__(self, records: Records, token: str | None, own: Sequence[Floats]) -> None:
        """`own` has the self time of each record, in each unit."""
        self._own = own
        self._records, self._in_graph = records, captured(records)
        self._bare = names.without_layers(records, token)
        self._names = [Column(records.labels("name")), Column(self._bare)]
        self._op = Column(records.labels("op"))
        # A kernel that a graph replayed has no operator above it, but may know the one that was captured.
        in_graph = np.full(records.count, -1, np.int32)
        in_graph[self._in_graph.rows] = self._in_graph.rows
        self._captured_op = Column(
            records.labels("launch_op" if self._in_graph.calls else "op").take(in_graph)
        )

    def groups(self, rules: Rules) -> Labels:
        if rules.question is None:
            return self.users(rules)
        if rules.question == "block":
            rules.placed.append(self.placed(otherwise=1))
            return self.blocks
        if rules.question == "kind":
            on_device = np.where(self._records.role.among(*DEVICE_WORK), self.work, 0)
            rules.placed.append(_share_named(self.kinds, on_device, otherwise=1))
            return self.kinds
        return self.mixed(rules)

    @cached_property
    def _category(self) -> Column:
        return Column(self._records.labels("category"))

    @cached_property
    def _modules(self) -> Modules:
        return Modules(self._records, self._in_graph)

    def mixed(self, rules: Rules) -> Labels:
        group = self._by_turns(rules, [*self._names, self._op])
        return _named(self._inherited(group), rules)

    def users(self, rules: Rules) -> Labels:
        records, modules, patterns = self._records, self._modules, rules.patterns
        if rules.predicted is not None and records.labels("basis").among("predicted").any():
            patterns = rules.predicted
        listed = [pattern for each in patterns.values() for pattern in each]
        spellings = [*self._names, self._op]
        if any("/" in pattern for pattern in listed):
            spellings.append(Column(names.path_names(records)))
        of_modules = [Column(each) for each in (modules.names, modules.paths, modules.attributes)]
        for pattern in listed:
            seen = (words.match([pattern]).any() for words in (*spellings, *of_modules, self._captured_op))
            if not rules.matched.setdefault(pattern, False) and any(seen):
                rules.matched[pattern] = True

        own, module = first_match(spellings, patterns), modules.by_record(first_match(of_modules, patterns))
        group = _either(own, first_match([self._captured_op], patterns), module)
        group = np.where(records.role.among("module") & (module >= 0), np.minimum(group, module), group)
        group = _either(self._inherited(group), self._inherited(module, backward=True))
        named = Labels.of(group, [*patterns, rules.rest])
        if rules.predicted is None:
            return named
        backwards = dict(reversed(patterns.items()))
        last = _renumbered(first_match(spellings, backwards), backwards, patterns)
        for row in np.flatnonzero(last != own)[:1].tolist():
            raise SpanfoldError(
                f"{self._bare.texts[self._bare.codes[row]]!r} is in both {list(patterns)[own[row]]!r} and "
                f"{list(patterns)[last[row]]!r} of the map; narrow a pattern so that it counts once"
            )
        return named.replace(group < 0, self._bare)

    @cached_property
    def blocks(self) -> Labels:
        """A module's word counts for more than an operator's: a softmax in a router is not attention."""
        rules = built_in("block")
        group = self._by_turns(rules, [self._category], self._names, [self._op])
        inherited = (self._inherited(each, backward=True) for each in (self._module_blocks, group))
        return _named(_either(*inherited), rules)

    @cached_property
    def _module_blocks(self) -> Ints:
        rules, modules = built_in("block"), self._modules
        spellings = (modules.classes(), modules.attributes, modules.paths.map("/{}".format))
        found = first_match(list(map(Column, spellings)), rules.modules)
        return modules.by_record(_renumbered(found, rules.modules, rules.patterns))

    @cached_property
    def kinds(self) -> Labels:
        records, rules = self._records, built_in("kind")
        group = self._by_turns(rules, [self._op], self._names, [self._category])
        group = _either(self._kind_of_operator(rules, group), group)
        group[records.role.among("annotation")] = -1
        core = self._names[0].match(_WHOLE_ATTENTION)[self._names[0].codes]
        if (batched := records.labels("name").among(*_BATCHED_PRODUCTS)).any():
            # A projection may be a batched product too, but it is then inside aten::linear.
            batched &= self._records.owner(records.labels("name").among("aten::linear"), backward=True) < 0
            core |= batched & self.blocks.among("attention")
        return _named(self._inherited(group), rules).replace(records.owner(core) >= 0, "attention core")

    def _kind_of_operator(self, rules: Rules, by_name: Ints) -> Ints:
        """For each kernel, the kind of the operator that launched it, where that decides.

        It does not for a collective, which any operator may start. And an operator from outside PyTorch may
        be named after a part of its work, as `_LayerNormLinear` is, so its products and attention stay such.
        """
        records = self._records
        operator = records.labels("launch_op").map(lambda name: name.rpartition("/")[2])
        words = [Column(operator)]
        found = _matched(rules, words, words)
        kind, named = _named(found, rules), _named(by_name, rules)
        partial = ~operator.where(lambda name: name.startswith("aten::")) & ~kind.among(*_HEAVY)
        overruled = named.among("communication") | (named.among(*_HEAVY) & partial) | kind.among("other")
        is_kernel = records.role.among("kernel", "device") & ~records.labels("op").present
        return np.where(is_kernel & ~overruled, found, -1)

    @cached_property
    def work(self) -> Floats:
        """The self time of the model's work, in the most telling records that the profile has."""
        records = self._records
        on_device = records.role.among(*DEVICE_WORK)
        choices = (on_device & (records.launch >= 0), on_device, records.role.among("operator"))
        counted = (
            next(filter(np.any, choices), records.role.among("stage", None)) & ~records.uncounted.present
        )
        amounts = (np.where(counted, own, 0) for own in self._own)
        return next((each for each in amounts if each.any()), np.zeros(records.count))

    def placed(self, otherwise: float) -> float:
        """The share of the matrix products that are in a block, or of all work if none is known to be one."""
        products = np.where(self.kinds.among("matmul"), self.work, 0)
        return _share_named(self.blocks, products if products.any() else self.work, otherwise)

    def _by_turns(self, rules: Rules, *turns: Sequence[Column]) -> Ints:
        found = _matched(rules, [*self._names, self._category], *turns, [self._captured_op])
        return np.where(self._records.role.among(*_UNMATCHED_ROLES), -1, found)

    def _inherited(self, group: Ints, backward: bool = False) -> Ints:
        return at(group, self._records.owner(group >= 0, backward)) if (group >= 0).any() else group


def _matched(rules: Rules, early: Sequence[Column], *turns: Sequence[Column]) -> Ints:
    """The match of `early` with a pattern of `first`, or else that of the first of the `turns` with one."""
    first = _renumbered(first_match(early, rules.first), rules.first, rules.patterns)
    return _either(first, *(first_match(words, rules.patterns, rules.unless) for words in turns))


def _either(*groups: Ints) -> Ints:
    """For each row, the first that is a group."""
    return reduce(lambda found, later: np.where(found < 0, later, found), groups)


def _renumbered(group: Ints, listed: Iterable[str], patterns: Patterns) -> Ints:
    return at(np.array([list(patterns).index(name) for name in listed], np.int64), group)


def _named(group: Ints, rules: Rules) -> Labels:
    return Labels.of(group, [*rules.patterns, rules.rest])


def _share_named(groups: Labels, amounts: Floats, otherwise: float) -> float:
    return float(amounts[~groups.among("other")].sum() / amounts.sum()) if amounts.any() else otherwise
