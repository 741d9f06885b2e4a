"""The time of each request, as the older server, its scheduler and local chat print it."""

import re
from collections import Counter, deque

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.kt import PRODUCER
from spanfold.readers.text.chat_stats import ChatDialect, ChatStats
from spanfold.readers.text.logs import Dialect
from spanfold.readers.text.numbers import NUMBER, S, decimal, nanoseconds

_PROCESS = "KTransformers requests"


def _pattern(layout: str) -> re.Pattern[str]:
    """`layout` as a regular expression, with `#` for a number and `@` for a count."""
    layout = layout.replace(", ", r"[,;]\s*").replace(" ", r"\s+").replace("@", r"(\d{1,18})")
    return re.compile(layout.replace("#", rf"({NUMBER})(?!\w|[.,]\d)"))


_PERFORMANCE = _pattern(r"\(t/s\): prefill #, decode #\. time\(s\): tokenize #, prefill #, decode #")
# The scheduler's rates are left aside: they follow from the rest, and are `nan` for an empty phase.
_SCHEDULER = _pattern(
    r"prefill length: @, prefill time: #, prefill tps \S{1,40}, decode length: @, decode time: #, decode tps"
)
_SCHEDULER_START = _pattern("prefill length: @, prefill")


def _phase(name: str, seconds: str, tokens: int | None = None) -> Node:
    return Node(name, nanoseconds(seconds, S), calls=1, tokens=tokens, role="stage")


def _request(number: int, phases: list[Node], dialect: str) -> Node:
    return group(f"request {number}", phases, role="step", step=number, calls=1, category=dialect)


def _next_request(builder: TreeBuilder) -> int:
    """Requests are numbered through the whole log, whichever dialect reports them."""
    number: int = builder.metadata.get("kt_requests", 0)
    builder.metadata["kt_requests"] = number + 1
    return number


class Server(Dialect):
    producer = PRODUCER
    name = "kt-server"
    markers = ("performance(t/s)", "length:")

    def start(self) -> None:
        # Recent requests that one of the server and its scheduler has reported and the other has not.
        self._unpaired: deque[tuple[str, list[int | None], int]] = deque(maxlen=64)

    def feed(self, line: str, number: int) -> bool:
        line, place = line.lower(), f"line {number}"
        expected = line.count("performance(t/s)") + len(_SCHEDULER_START.findall(line))
        for match in _PERFORMANCE.finditer(line):
            prefill_rate, decode_rate, tokenize, prefill, decode = match.groups()
            phases = [
                _phase("tokenize", tokenize),
                _phase("prefill", prefill, self._tokens(prefill_rate, prefill, place)),
                _phase("decode", decode, self._tokens(decode_rate, decode, place)),
            ]
            self._add("server", phases, place)
            expected -= 1
        for match in _SCHEDULER.finditer(line):
            phases = [_phase("prefill", match[2], int(match[1])), _phase("decode", match[4], int(match[3]))]
            self._add("scheduler", phases, place)
            expected -= 1
        if expected > 0:
            self.builder.notices.add(
                "kt-damaged-request", "a request's timing line was skipped: it is cut short or damaged", place
            )
        return False

    def _tokens(self, rate: str, seconds: str, place: str) -> int:
        tokens = decimal(rate) * decimal(seconds)
        if abs(tokens - round(tokens)) * 1000 > 1:
            self.builder.notices.add(
                "kt-inexact-tokens",
                f"{rate} tokens/s for {seconds} s is not a whole number of tokens, so the line is cut short "
                "or its figures were rounded",
                place,
            )
        return round(tokens)

    def _add(self, reporter: str, phases: list[Node], place: str) -> None:
        tokens = [phase.tokens for phase in phases[-2:]]
        twin = next((seen for seen in self._unpaired if seen[0] != reporter and seen[1] == tokens), None)
        number = twin[2] if twin else _next_request(self.builder)
        request = _request(number, phases, self.name)
        if twin:
            self._unpaired.remove(twin)
            request.relation = "alternative"
        else:
            self._unpaired.append((reporter, tokens, number))
        self.builder.add(request, self.builder.track(_PROCESS, reporter), place)


class Chat(ChatDialect):
    """Six lines a reply."""

    producer = PRODUCER
    name = "kt-chat"

    def start(self) -> None:
        super().start()
        self._counts: Counter[int] = Counter()

    def take(self, reply: ChatStats) -> None:
        if reply.is_ollama or not reply.has_eval:
            return
        place, rank = f"line {reply.line}", reply.rank
        if (sound := sum(reply.lines.values())) < 6:
            self.builder.notices.add(
                "kt-damaged-reply",
                f"only {sound} of a chat reply's six 'eval' lines could be read; "
                "the others are missing or damaged",
                place,
            )
        phases = [
            Node(phase, reply.times[label], calls=1, tokens=reply.counts.get(label), role="stage")
            for phase, label in (("prefill", "prompt eval"), ("decode", "eval"))
            if label in reply.times
        ]
        if not phases:
            return
        request = _request(
            _next_request(self.builder) if rank is None else self._counts[rank], phases, self.name
        )
        if rank is not None:
            self._counts[rank] += 1
            request.relation = "parallel" if rank else "part"
        thread = "chat" if rank is None else f"chat rank {rank}"
        self.builder.add(request, self.builder.track(_PROCESS, thread), place)
