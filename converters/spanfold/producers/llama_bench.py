"""What llama-bench calls its results and settings."""

import re
from collections.abc import Mapping
from math import isclose
from typing import Any

RESULTS = ("test_time", "avg_ns", "stddev_ns", "avg_ts", "stddev_ts", "t/s", "printed_s")
# These follow from the model or the build, as a rule.
DERIVED = ("file", "size", "params", "model_size", "model_n_params", "build_number")

_NUMBER = re.compile(r"(\d[\d.,' ]{0,30}?)(?:[.,](\d{1,30}))?([eE][-+]?\d{1,2})?")


def rates(results: Mapping[str, Any], mean: float, deviation: float | None) -> tuple[float, float | None]:
    """Tokens a second and their deviation as the benchmark gave them, or else those that its times give."""
    if "t/s" not in results:
        given = _number(results.get("stddev_ts"))
        return _number(results.get("avg_ts")) or mean, deviation if given is None else given
    first, *rest = re.split(r"[^\d.,' ]+", str(results["t/s"]))
    printed = _number(first)
    # The reader has already settled whether `2,048` is thousands, in making a time of it.
    is_read = printed is not None and isclose(printed, mean, rel_tol=0.1)
    return printed if printed and is_read else round(mean, 2), _number(rest[-1]) if rest else None


def _number(value: object) -> float | None:
    """The last point or comma is the decimal mark."""
    found = _NUMBER.fullmatch(str(value).strip())
    return float(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}{found[3] or ''}") if found else None
