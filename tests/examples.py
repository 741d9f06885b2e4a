"""The code blocks of a page under docs/, so that tests run what users read."""

import re

from tests.support import ROOT


def blocks(page, heading):
    """The language and the code of each block between `heading` and the next one."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    section = re.split(r"^#+ ", text, flags=re.MULTILINE)
    [body] = [part for part in section if part.startswith(f"{heading}\n")]
    return re.findall(r"^```(\w+)\n(.*?)^```", body, re.MULTILINE | re.DOTALL)
