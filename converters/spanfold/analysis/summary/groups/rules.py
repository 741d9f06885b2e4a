"""Rules: the built-in ones, and users' files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from spanfold.errors import SpanfoldError, warn
from spanfold.producers.kernels import rule_file
from spanfold.readers.input import Input
from spanfold.readers.text.csv_table import find_table
from spanfold.support.files import open_input

Groups = str | os.PathLike[str] | Mapping[str, Sequence[str]]
Patterns = dict[str, list[str]]

QUESTIONS = ("group", "block", "kind")
# A profile can be summed by block if this share of its matrix products' time is in a block.
ENOUGH_PLACED = 0.9

_LARGEST_FILE = 1 << 20
_PATTERNS_SHOWN = 5
_UNPLACED: dict[str | None, str] = {
    "block": "{:.0%} of the matrix products' time is in no known block, so it counts as other; "
    "use --by kind, or record the modules' names (in PyTorch, with Recorder(model))",
    "kind": "{:.0%} of device time is of no known kind, so it counts as other; --groups takes your own rules",
}


@dataclass
class Rules:
    """Patterns by group. With `predicted` it is a map, which has other patterns for predictions.

    The rules remember what they found in all the records that they were applied to, for `warn`. The two
    sides of a diff are sorted at once, so a finding is only ever added.
    """

    patterns: Patterns
    predicted: Patterns | None = None
    # One of QUESTIONS for built-in rules, whose files explain `first`, `unless` and `modules`.
    question: str | None = None
    first: Patterns = field(default_factory=dict)
    unless: Patterns = field(default_factory=dict)
    modules: Patterns = field(default_factory=dict)
    matched: dict[str, bool] = field(default_factory=dict)
    placed: list[float] = field(default_factory=list)

    @property
    def built_in(self) -> bool:
        return self.question is not None

    @property
    def rest(self) -> str:
        return "other" if "other" in self.patterns else "others"

    def warn(self) -> None:
        """Tell of patterns that matched nothing, and of a profile that does not say what its work is."""
        if unused := [repr(pattern) for pattern, found in self.matched.items() if not found]:
            more = len(unused) - _PATTERNS_SHOWN
            listed = ", ".join(unused[:_PATTERNS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
            warn(
                f"in the groups, nothing matches {listed}; a pattern covers a whole name, "
                "with * for whole words and ** for any text"
            )
        if (placed := min(self.placed, default=1)) < ENOUGH_PLACED:
            warn(_UNPLACED[self.question].format(1 - placed))


def built_in(question: str = "group") -> Rules:
    patterns = dict(rule_file(question))
    first, unless, modules = (patterns.pop(table, {}) for table in ("first", "unless", "modules"))
    return Rules(patterns, question=question, first=first, unless=unless, modules=modules)


def load(groups: Groups | None, by: str | None = None) -> Rules:
    """The user's rules, or else the built-in ones for a table `by` one of the questions."""
    if groups is None:
        return built_in(by if by in QUESTIONS else "group")
    name = "groups" if isinstance(groups, Mapping) else os.fspath(groups)
    try:
        if isinstance(groups, Mapping):
            return Rules(msgspec.convert(groups, Patterns))
        with open_input(name) as stream:
            source = Input(name, stream)
            text = source.text(_LARGEST_FILE)
        if name.lower().endswith(".csv"):
            return _map(source, text)
        decode = msgspec.json.decode if text.lstrip().startswith("{") else msgspec.toml.decode
        return Rules(decode(text, type=Patterns))
    except (msgspec.DecodeError, RecursionError) as error:
        raise SpanfoldError(
            f'{name}: {error}; give each group a list of patterns, such as attention = ["*attn*"]'
        ) from error


def _map(source: Input, text: str) -> Rules:
    table = find_table(text, ("group", "predicted", "measured"))
    if table is None:
        raise source.error("a CSV map needs the columns group, predicted and measured; add that header")
    sides: dict[str, Patterns] = {"measured": {}, "predicted": {}}
    for line, row in table.rows(text, source):
        if not row.get("group"):
            raise source.error("the row has no group; name one", f"line {line}")
        for side, patterns in sides.items():
            patterns.setdefault(row["group"], []).extend(filter(None, [row.get(side)]))
    return Rules(sides["measured"], sides["predicted"])
