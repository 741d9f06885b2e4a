"""The pages of the analyses name every column, and their examples work."""

import re

import pytest

import spanfold
from spanfold.analysis import catalog
from tests.examples import blocks
from tests.support import FIXTURES, ROOT

PAGES = {
    **dict.fromkeys(("idle", "sync", "line", "pass", "collective", "memory"), "why-slow.md"),
    **{"step": "steps.md", "module": "groups.md", "run": "datasets.md"},
}
INPUTS = {"lane": "kt/lora.json", "memory": "tiny-transformer.json.gz"}
RATES = {"flops", "tflop_per_s", "gb_per_s", "flop_per_cycle"}


def named(page):
    return set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text("utf-8")))


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
@pytest.mark.parametrize("by", [None, *(by for by in catalog.SUMMARY if by != "benchmark")])
def test_a_tables_page_names_its_columns(by):
    table = spanfold.summary(spanfold.read(FIXTURES / INPUTS.get(by, "gpu/train")), by)
    known = named(PAGES.get(by, "summary.md")) | (RATES & named("why-slow.md"))
    assert set(table.column_names) - known == set()


def test_the_example_of_a_verdict(monkeypatch):
    monkeypatch.chdir(ROOT)
    [(_, code)] = blocks("diff.md", "The verdict as data")
    names = {}
    exec(code, names)
    verdict = names["verdict"].to_dict()
    fields = {*names["table"].column_names, *verdict, *verdict["cases"][0], *verdict["cases"][0]["base"]}
    assert fields - named("diff.md") == set()
