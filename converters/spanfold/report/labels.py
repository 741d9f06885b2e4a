"""Shorter forms of the page's names, from which it picks the longest that has room."""

import re
from collections import Counter
from collections.abc import Iterator

from spanfold.support.shorten import demangled, shorten_all

_WIDTHS = (96, 48, 32, 20)
# What many names begin with: the marks of a module, a backward call or a built-in, or a Python file's folder.
_PREAMBLE = re.compile(
    r"^(?:nn\.Module: |autograd::engine::evaluate_function: |<built-in \w+ |[^ ]*/(?=[^/ ]+\.py\())"
)


def labels(data: object) -> list[list[str]]:
    """Each long or mangled name in `data`, then its forms, from the whole name to the shortest.

    No two names share a form of one width.
    """
    whole = {name: demangled(name) for name in dict.fromkeys(_names(data))}
    bare = {name: _PREAMBLE.sub("…", name) for name in whole}
    uses = Counter(bare.values())
    forms = {name: [name, each] for name, each in whole.items() if len(name) > min(_WIDTHS) or each != name}
    for width in _WIDTHS:
        given = {name: each if len(name) > width and uses[each] == 1 else name for name, each in bare.items()}
        short = shorten_all(given.values(), width)
        for name, found in forms.items():
            found.append(short[given[name]])
    return list(forms.values())


def _names(data: object) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            if key not in ("values", "figures"):
                yield from value if key == "names" else _names(value)
    elif isinstance(data, list):
        for each in filter(None, data):
            yield from _names(each)
