"""Passes over one table that do not depend on each other."""

import operator
from collections.abc import Callable

from spanfold.support.workers import in_threads, jobs


def side_by_side(*passes: Callable[[], object]) -> None:
    """Run them all, each on a core of its own if there is one."""
    for _ in in_threads(operator.call, passes, jobs()):
        pass
