"""The rows that llama.cpp's server prints after each request."""

import re
from collections.abc import Callable

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, Precedence
from spanfold.readers.ggml.summaries import DECODE, PREFILL, REUSED, Layout, Summary
from spanfold.readers.text.numbers import MS, US, nanoseconds

# A slot and a task, as the server and the older one print them.
_SLOT = re.compile(
    rf'(?:print_timing: id\s+|id_slot"?[=:])({COUNT})(?: \| task |[ ,]"?id_task"?[=:])({COUNT})'
)
_DRAFTS = re.compile(rf"\(\s*({COUNT}) accepted /\s*({COUNT}) generated\)")
# Minutes, seconds, milliseconds and microseconds since the server started.
_PRINTED_AT = re.compile(r"(\d{1,9})\.(\d\d)\.(\d{3})\.(\d{3}) [A-Z] ")

# The older server repeats each time with more digits.
_PRECISE = {
    name: re.compile(rf'{key}"?[=:](\d{{1,20}}\.\d{{1,30}})')
    for name, key in [(PREFILL, "t_prompt_processing"), (DECODE, "t_token_generation"), ("total", "t_total")]
}
_PRINTED_DIGIT = MS // 100
# The stages of drafting that run while the prompt is processed.
_WITH_PROMPT = ("warmup", "begin")


class ServerSummary(Summary):
    name = "server-summary"
    process = "llama.cpp server"
    precedence = Precedence.REQUEST
    root = "request"
    markers = ("print_timing", "eval time", "total time", "draft acceptance")
    # The library, and other ggml programs such as whisper.cpp, print like rows after these.
    unless = ("_print_timings:", "llama_perf_", "common_perf_")

    def start(self) -> None:
        super().start()
        # Called before a request is added, by dialects that may have rows to put in it.
        self.before_finish: list[Callable[[], None]] = []
        # The line that named the slot and task of the open summary, and the latest to name any.
        self._request: re.Match[str] | None = None
        self._announced: re.Match[str] | None = None
        self._previous: re.Match[str] | None = None

    @property
    def thread(self) -> str:
        """That of the slot last named."""
        named = self._announced or self._request
        return f"slot {named[1]}" if named else "requests"

    def wants(self, line: str, layout: Layout) -> bool:
        if "task" in line:
            self._announced = _SLOT.search(line) or self._announced
        if label := layout.label:
            awaited = self._announced or (self.rows and "total" not in self.rows)
            return label.endswith((DECODE, "total")) and bool(
                awaited or label == PREFILL or "ms per token" in line
            )
        if self.rows and (reused := REUSED.search(line)):
            self.args["graphs_reused"] = int(reused[1])
        elif self.rows and (drafts := _DRAFTS.search(line)):
            self.args |= {"draft_accepted": int(drafts[1]), "draft_generated": int(drafts[2])}
        return False

    def refine(self, node: Node, ms_per_token: str, per_second: str, rest: str) -> None:
        if precise := _PRECISE[node.name].search(rest):
            # A line that is cut inside this number has fewer digits, not more.
            exact = nanoseconds(precise[1], MS)
            if abs(exact - (node.duration_ns or 0)) <= _PRINTED_DIGIT // 2:
                node.duration_ns = exact
        if node.name == DECODE and ms_per_token:
            count_timed_tokens(node, _rate(ms_per_token), _rate(per_second))

    def take(self, node: Node, number: int) -> None:
        named, self._announced = self._announced, None
        if self.rows and (
            node.name == PREFILL or (named and self._request and _differ(named, self._request))
        ):
            self.finish()
        super().take(node, number)
        self._request = self._request or named

    def hold(self, report: Node, is_its_own: bool) -> bool:
        """Put a report of drafting inside the request just printed, if any, whose time includes it."""
        if DECODE not in self.rows or any(row.name == report.name for row in self.rows[DECODE].children):
            return False
        halves = [(self.rows[DECODE], report)]
        early = [stage for stage in report.children if stage.name in _WITH_PROMPT]
        if early and PREFILL in self.rows:
            start = group(report.name, early, category=report.category)
            report.children = [stage for stage in report.children if stage.name not in _WITH_PROMPT]
            report.duration_ns = (report.duration_ns or 0) - (start.duration_ns or 0)
            halves.append((self.rows[PREFILL], start))
        for phase, half in halves:
            taken = sum(row.duration_ns or 0 for row in (*phase.children, half) if row.relation == "part")
            half.relation = "part" if is_its_own and taken <= (phase.duration_ns or 0) else "overlap"
            phase.children.append(half)
        return True

    def finish(self) -> None:
        if self.rows:
            for callback in self.before_finish:
                callback()
            thread = "requests"
            if self._request:
                slot, task = self._request.groups()
                self.args |= {"slot": int(slot), "task": int(task)}
                thread = f"slot {slot}"
            self._undo_rounding()
            request = self.tree(self.rows, self.args, self.opened)
            self._check_concurrent(request)
            self.add(request, thread, self.opened)
            self._previous = self._request
        self._request = None
        super().finish()

    def _undo_rounding(self) -> None:
        """The total is only prompt plus eval, and rounding each can leave it a digit short of their sum."""
        total = self.rows.get("total")
        parts = sum([row.duration_ns or 0 for row in self.rows.values() if row is not total])
        if total and 0 < parts - (total.duration_ns or 0) <= _PRINTED_DIGIT:
            total.args, total.duration_ns = {"printed_ns": total.duration_ns}, parts

    def _check_concurrent(self, request: Node) -> None:
        this, last = self._request, self._previous
        if not (this and last and this[1] != last[1]):
            return
        end, last_end = _printed_at(this.string), _printed_at(last.string)
        if end and last_end and 0 <= end - last_end < (request.duration_ns or 0) - MS:
            self.notice(
                "concurrent",
                "requests ran at the same time on different slots, so their sum is more than the time that "
                "passed; go by the time of a request or a token",
                self.opened,
            )


def count_timed_tokens(decode: Node, ms_per_token: float, per_second: float | None = None) -> None:
    """Newer servers count the first token, which came with the prompt, and time only the others.

    Only the rates tell them from older ones, which divide by the whole count.
    """
    milliseconds = (decode.duration_ns or 0) / MS

    def fits(tokens: int) -> bool:
        if abs(milliseconds - tokens * ms_per_token) > 0.0051 * (tokens + 1):
            return False
        return not per_second or (
            abs(per_second * milliseconds - 1000 * tokens) <= 0.0051 * (per_second + milliseconds)
        )

    if decode.tokens and ms_per_token and not fits(decode.tokens) and fits(decode.tokens - 1):
        decode.args = {**(decode.args or {}), "generated_tokens": decode.tokens}
        decode.tokens -= 1


def _rate(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return 0


def _differ(one: re.Match[str], other: re.Match[str]) -> bool:
    """Whether two lines name different requests. A task's number may be cut short by the line's end."""
    whole = one.end() < len(one.string) and other.end() < len(other.string)
    return one[1] != other[1] or (one[2] != other[2] and whole)


def _printed_at(line: str) -> int | None:
    if not (stamp := _PRINTED_AT.search(line)):
        return None
    minutes, seconds, milliseconds, microseconds = map(int, stamp.groups())
    return ((minutes * 60 + seconds) * 1000 + milliseconds) * MS + microseconds * US
