"""Long names, above all those of C++ kernels, fitted to a width."""

import os.path
import re
from collections.abc import Iterable

_BRACKETS = re.compile(r"([<>()])")
_WORD = re.compile(r"\w+")
_FUNCTOR = re.compile(r"Functor|_kernel|_functor|Ops?$")
_WRAPPER = re.compile(r"gpu_kernel_impl|(?:[AB]?Unary|Binary)Functor$|ReduceOp$")


def shorten_all(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name in `width` cells. Names that would look the same keep the part in which they differ."""
    from rich.cells import cell_len

    short = {name: shorten(name, width) for name in names}
    for alike in _alike(short, short):
        head = shorten(short[alike[0]], width // 2).rstrip("…")
        room = width - cell_len(head) - 1
        pending = [alike]
        while pending:
            group = pending.pop()
            parts = _differing(group, room)
            short |= {name: f"{head}…{part}" for name, part in parts.items()}
            pending += [each for each in _alike(group, parts) if len(each) < len(group)]
    for alike in _alike(short, short):
        for number, name in enumerate(alike, 1):
            short[name] = f"{shorten(short[name], width - len(str(number)) - 2)} #{number}"
    return short


def _alike(names: Iterable[str], short: dict[str, str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(short[name], []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _differing(names: list[str], width: int) -> dict[str, str]:
    """Each name from the word in which they first differ, or from within that word if it is long."""
    from rich.cells import cell_len, set_cell_size

    same = os.path.commonprefix(names)  # noqa: RUF071, as these are not paths
    word = re.search(r"[^\W_]*$", same[-width // 2 :])
    first = len(same) - len(word[0] if word else "")
    return {
        name: rest if cell_len(rest := name[first:]) <= width else set_cell_size(rest, width - 1) + "…"
        for name in names
    }


def shorten(name: str, width: int) -> str:
    """`name` in `width` cells: without C++ parameters, then inner template arguments, then its middle."""
    from rich.cells import cell_len, set_cell_size

    if cell_len(name) <= width:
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
