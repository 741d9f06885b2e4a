"""Long names, above all those of C++ kernels, fitted to a width."""

import os.path
import re
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size

_BRACKETS = re.compile(r"([<>()])")
_WORD = re.compile(r"\w+")
_WORD_END = re.compile(r"[^\W_]+\Z")
_WORD_START = re.compile(r".[^\W_]*", re.DOTALL)
_MANGLED = re.compile(r"\b(_Z\w+)(?:\.kd\b)?", re.ASCII)  # ROCm names a kernel by its descriptor
_TELLING = 3
_FUNCTOR = re.compile(r"Functor|_kernel|_functor|Ops?$")
_WRAPPER = re.compile(r"gpu_kernel_impl|(?:[AB]?Unary|Binary)Functor$|ReduceOp$")


def shorten_all(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name in `width` cells. Names that would look the same keep the words in which they differ."""

    def fitted(text: str, room: int) -> str:
        return text if cell_len(text) <= room else set_cell_size(text, room - 1).rstrip("…") + "…"

    plain = {name: demangled(name) for name in names}
    short = {name: shorten(name, width) for name in plain.values()}
    for alike in _alike(short):
        words = _telling_words(alike, width // 2)
        room = max(width - max(cell_len("…".join(each)) for each in words.values()) - 2, width // 4)
        head = fitted(short[alike[0]], room).rstrip("…")
        for name, each in words.items():
            last = each[-1] if name.endswith(each[-1]) else f"{each[-1]}…"
            short[name] = fitted("…".join([head, *each[:-1], last]), width)
    for number, name in enumerate((name for alike in _alike(short) for name in alike), 1):
        short[name] = f"{fitted(short[name], width - len(str(number)) - 2)} #{number}"
    return {name: short[each] for name, each in plain.items()}


def _alike(short: dict[str, str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name, text in short.items():
        groups.setdefault(text, []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _telling_words(names: list[str], longest: int) -> dict[str, list[str]]:
    """For each name, its word at every place where it parts from the names that it has agreed with so far."""
    found: dict[str, list[str]] = {name: [] for name in names}
    pending = [names]
    while pending:
        group = pending.pop()
        same = len(os.path.commonprefix(group))  # noqa: RUF071, as these are not paths
        before = _WORD_END.search(group[0], max(same - longest // 2, 0), same)
        branches: dict[str, list[str]] = {}
        for name in group:
            after = _WORD_START.match(name, same, same + longest // 2)
            word = (before[0] if before else "") + (after[0] if after else "")
            if len(word) < _TELLING:  # a digit or two mean little without what leads up to them
                word = name[max(same - 2 * _TELLING, 0) : after.end() if after else same]
            found[name].append(word)
            branches.setdefault(word, []).append(name)
        pending += [each for each in branches.values() if len(each) > 1]
    return found


def demangled(name: str) -> str:
    """`name`, with any mangled C++ symbol in it as it is written in source."""
    return _MANGLED.sub(_demangled, name) if "_Z" in name else name


def _demangled(symbol: re.Match[str]) -> str:
    from pycxxfilt import demangle

    try:
        return demangle(symbol[1]) or symbol[0]
    except ValueError:  # cut short, or no symbol after all
        return symbol[0]


def shorten(name: str, width: int) -> str:
    """`name`, demangled, in `width` cells: less its parameters, inner template arguments, and middle."""
    if cell_len(name := demangled(name)) <= width:
        return name
    if "::" in name or "void " in name or name.endswith("*)"):
        plain = (
            name.replace("void ", "", 1).replace("(anonymous namespace)::", "").replace("at::native::", "")
        )
        # A generic kernel is told apart by the functor among its template arguments.
        words = _WORD.findall(plain.partition("<")[2])
        functor = next((word for word in words if _FUNCTOR.search(word) and not _WRAPPER.match(word)), "")
        outer = _outline(plain, 0)
        telling = outer.replace("<…>", f"<…{functor}>", 1) if functor else _outline(plain, 1)
        for name in (_outline(plain, 2), telling):
            if cell_len(name) <= width:
                return name
        if functor:
            name = telling
        elif cell_len(outer) + 8 < width:
            return set_cell_size(telling, width - 1).rstrip("…") + "…"
        elif cell_len(name := outer) <= width:
            return name
    head = max(
        width * (2 if name.endswith(">") else 3) // 5, min(len(name) - len(name.lstrip()) + 8, width - 8)
    )
    return set_cell_size(name, head) + "…" + set_cell_size(name[::-1], width - head - 1)[::-1]


def _outline(signature: str, deepest: int) -> str:
    """`signature` without parentheses, and with template arguments to the given depth."""
    kept: list[str] = []
    angles = rounds = 0
    for piece in _BRACKETS.split(signature):
        rounds += piece == "("
        angles -= piece == ">" and angles > 0
        if not rounds and angles <= deepest:
            kept.append("<…" if piece == "<" and angles == deepest else piece)
        angles += piece == "<"
        rounds -= piece == ")" and rounds > 0
    return "".join(kept).rstrip()
