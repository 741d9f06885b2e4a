"""The report in Chromium and in Firefox."""

import gzip
import json
import re
import warnings

import pytest

import spanfold
from spanfold.cli.main import main
from tests.dataset.runs import night, put
from tests.support import FIXTURES, shared
from tests.traces import event, kernel, launch, profile_of, span

GREEN = "rgb(61, 153, 112)"
NAMES = ["</script><script>x=1</script>", "<b>x</b>", "a&lt;b<br>%{x} $y$", "<a href='#z'>é漢</a>"]
# They differ only where the first and the last 100 characters do not reach.
KERNELS = [f"cutlass_{'sm80_' * 450}tile{tile}_{'align8_' * 30}kernel" for tile in (64, 128)]

# Bars and text that are cut off, and text that leaves the page, or that lies over other text.
MISPLACED = """(() => {
    const found = [], placed = [], walker = document.createTreeWalker(document.querySelector('main'), 4);
    for (const range = document.createRange(); walker.nextNode();) {
        const node = walker.currentNode, parent = node.parentElement;
        if (parent.closest('select, .heat:not(.colours)')) continue;
        range.selectNode(node);
        const frame = parent.closest('.boxes button, .scroll, dl, .card, main').getBoundingClientRect();
        for (const at of range.getClientRects()) {
            if (at.width && (at.left < frame.left - 1 || at.right > Math.min(frame.right + 1, innerWidth))) {
                found.push(node.data);
            }
            if (at.bottom <= frame.bottom) placed.push([at, node]);
        }
    }
    for (const [a, one] of placed) for (const [b, other] of placed) {
        const high = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        const wide = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        if (one !== other && high > 4 && wide > 2) found.push(`${one.data} / ${other.data}`);
    }
    for (const piece of document.querySelectorAll('.track > *')) {
        const at = piece.getBoundingClientRect();
        const card = piece.closest('.scroll, .card').getBoundingClientRect();
        if (at.left < card.left - 1 || at.right > card.right + 1) found.push('a bar is clipped');
    }
    return document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : found;
})()"""


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture
def opened(tab, pages, request):
    """A test has one page, which is written once for all browsers and widths."""

    def open_report(profile, width=1280, **options):
        if not (path := pages / f"{request.node.originalname}.html").exists():
            with warnings.catch_warnings(action="ignore", category=spanfold.SpanfoldWarning):
                spanfold.write_report(profile, path, **options)
        return tab.open(path, width)

    yield open_report
    assert not tab.problems
    assert not tab.run("window.errors")


def model(mm_ns=3000):
    builder = spanfold.Builder("mine")
    for layer in (0, 1):
        block = builder.total(f"block {layer}", mm_ns + 1500 + layer * 500, role="layer", layer=layer)
        builder.total("gemm", mm_ns, calls=2, parent=block, role="operator", layer=layer)
        builder.total("softmax", 1500 + layer * 500, calls=9, parent=block, role="operator", layer=layer)
    builder.total("npu", None, cycles=77, basis="device")
    return builder.build()


def job(folder, steps=2, ranks=2, names=KERNELS, slow=1):
    """Steps of 1 ms. From 100 µs, conv's kernels run for 100 and 50 µs; an all-reduce ends at 600 µs.

    Rank 0 joins the all-reduce at 400 µs, and rank 1 at 500 µs. 3 MiB are held while conv runs.
    """
    profiles = []
    for rank in range(ranks):
        events = []
        for step in range(steps):
            at, link, joins = 1000 * step + 1000, 3 * step + 1, 400 + 100 * rank
            events += [
                span(f"ProfilerStep#{step}", at, 1000, cat="user_annotation"),
                span("conv", at + 10, 90, cat="cpu_op"),
                *(launch("cudaLaunchKernel", at + 20 + 10 * k, 5, link + k) for k in (0, 1)),
                kernel(names[0], at + 100, 100, link),
                kernel(names[1], at + 200, 50 * slow, link + 1),
                launch("cudaLaunchKernel", at + joins - 10, 5, link + 2),
                kernel("ncclDevKernel_AllReduce_Sum_f32", at + joins, 600 - joins, link + 2),
            ]
            for after, change, held in ((15, 3 << 20, 4 << 20), (900, -3 << 20, 1 << 20)):
                block = {
                    "Device Type": 1,
                    "Device Id": 0,
                    "Addr": 8,
                    "Bytes": change,
                    "Total Allocated": held,
                }
                events.append(event("i", "[memory]", at + after, cat="cpu_instant_event", s="t", args=block))
        profiles.append(profile_of(folder, events, distributedInfo={"rank": rank, "world_size": 8}))
    return spanfold.merge(profiles) if ranks > 1 else profiles[0]


def cells(page, card):
    """The rows of the tables in a card, each as its text under each heading."""
    pairs = (
        "[...each.cells].map((cell) => [cell.dataset.heading ?? 'bar', cell.firstChild?.textContent ?? ''])"
    )
    return [dict(row) for row in page.each(f"{card} tbody tr", pairs)]


def column(page, card, heading):
    return [row[heading] for row in cells(page, card) if heading in row]


def totals(*entries):
    builder = spanfold.Builder("mine")
    for name, ns, *calls in entries:
        builder.total(name, ns, calls=next(iter(calls), 1), role="operator")
    return builder.build()


@pytest.fixture(scope="session")
def pair_of_jobs(tmp_path_factory):
    """Two ranks and seven steps, in which the new side's second kernel takes twice as long."""
    folder = tmp_path_factory.mktemp("jobs")
    for name, slow in (("base", 1), ("new", 2)):
        job(folder, steps=7, slow=slow).write(folder / f"{name}.parquet")
    assert (
        main(["report", *(f"{folder}/{name}.parquet" for name in ("base", "new")), "-o", f"{folder}/r.html"])
        == 0
    )
    return folder / "r.html"


@pytest.fixture
def base_job(tab, pair_of_jobs):
    tab.open(pair_of_jobs).click("nav button", "Base")
    yield tab
    assert not tab.problems


def test_figures_sorting_search_and_sections(opened):
    page = opened(model())
    assert page.texts(".tile strong") == ["9.50 µs", "matmul", "gemm", "layer 1"]
    assert page.texts("#by-op .value") == ["6.00 µs, 63.2%", "3.50 µs, 36.8%"]
    assert page.texts("#heat tbody tr:last-child > *") == ["softmax", "3.50 µs", "1.50 µs", "2.00 µs"]

    page.click("#table button", "by kind")
    page.click("#table summary")
    page.wait_until("document.querySelector('.breakdown')")
    assert page.texts(".breakdown > *") == ["members", "100.0%", "gemm"]
    page.click("#table button", "by op")
    assert column(page, "#table", "op") == ["gemm", "softmax"]
    page.click("#table th button", "calls")
    assert column(page, "#table", "op") == ["softmax", "gemm"]
    page.type("#table input", "SOFT")
    assert column(page, "#table", "op") == ["softmax"]
    page.type("#flame input", "gemm")
    assert page.text("#flame > [role=status]") == "1 box matches."

    page.click("#sections button", "Device cycles")
    assert page.texts(".tile > *")[:2] == ["Device cycles", "77"]
    assert page.text("#flame > [role=status]") == "No name matches “gemm”."
    assert page.text("#table [role=status]") == "No row matches “SOFT”."


def test_each_ranks_figures_stand_beside_it_without_a_mouse(base_job):
    page = base_job
    assert page.texts("#findings li > *")[0].startswith("The 2 GPUs were idle")
    # In each of 7 steps, rank 0 is in the all-reduce for 200 µs, and waits 100 µs of that for rank 1.
    assert [list(row.values())[:4] for row in cells(page, ".ranks")] == [
        ["rank 0", "1.40 ms", "700.00 µs", "0 ns"],
        ["rank 1", "700.00 µs", "0 ns", "700.00 µs"],
    ]
    assert column(page, "#by-step", "busy")[:2] == ["350.00 µs", "250.00 µs"]
    widths = page.each("#by-step tbody tr:first-child .track > *", "parseFloat(each.style.width)")
    assert widths == pytest.approx([15, 20, 65])
    assert column(page, "#by-memory", "held")[:2] == ["3.00 MiB", "1.00 MiB"]
    page.focus("#by-memory .area")
    assert page.text("#by-memory .reading") == "At 0 ns: allocated 4.00 MiB"
    page.press("ArrowRight")
    assert page.text("#by-memory .reading") == "At 885.00 µs: allocated 1.00 MiB"
    page.focus("#by-idle summary")
    page.press("Enter")
    page.wait_until("document.querySelector('.breakdown')")
    assert "conv" in page.texts("#by-idle .breakdown .name")


def test_a_name_is_found_as_it_is_shown_and_whole(base_job):
    page = base_job
    shown = [each for each in column(page, "#table", "name") if "…" in each]
    assert len(shown) == 2
    for typed in (shown[0], shown[0].replace("…", "..."), "sm80_tile64_align8"):
        page.paste("#table input", typed)
        assert column(page, "#table", "name") == shown[:1]
    page.paste("#flame input", shown[1])
    assert page.text("#flame > [role=status]") == "1 box matches."


def test_a_mangled_name_is_shown_and_found_as_in_source(opened):
    page = opened(totals(("_Z4gemmPfi", 5), ("other", 3)))
    for typed in ("gemm(float*, int)", "_Z4gemm"):
        page.paste("#table input", typed)
        assert column(page, "#table", "name") == ["gemm(float*, int)"]


def test_the_keyboard_zooms_in_and_out_and_opens_a_name(base_job):
    page = base_job
    page.focus("#flame input")
    page.press("Tab", "ArrowDown")
    assert page.focused() == "conv 2.10 ms"
    assert page.texts("#tip > *")[0] == "conv"
    page.press("Enter")
    assert column(page, ".children", "total") == ["1.40 ms", "700.00 µs"]
    assert ["tile64" in each for each in column(page, ".children", "name")] == [True, False]
    page.press("ArrowDown", "Enter", "Tab", "Enter")
    assert page.text(".children h3") == KERNELS[0]
    page.press("Escape")
    assert page.text(".children h3") == "conv"
    page.press("Escape")
    assert (page.text(".children h3"), page.focused()) == ("Device time", "conv 2.10 ms")


def test_the_tooltip_and_the_focused_row_stay_in_view_as_the_keyboard_scrolls(opened):
    builder = spanfold.Builder("mine")
    for depth in range(60):
        builder.span(f"level{depth}_{'long_' * 30}", depth, 10_000 - 2 * depth)
    page = opened(builder.build())
    page.run("scrollTo(0, 0)")
    page.focus("#flame input")
    page.press("Tab", *["ArrowDown"] * 45)
    assert page.focused().startswith("level44_")
    assert page.each(".flame", "each.scrollTop") > [0]
    page.run("scrollBy(0, 120)")
    page.wait_until("""((tip, box) => tip.height && Math.abs(tip.top - box.bottom) < 12)(
        document.querySelector('#tip').getBoundingClientRect(),
        document.activeElement.getBoundingClientRect())""")

    page.focus("#table tbody tr:last-child .name")
    for _ in range(30):
        page.press_with_shift("Tab")
        head, row = page.each("#table th:first-child, #table :focus", "each.getBoundingClientRect().toJSON()")
        assert row["top"] >= head["bottom"] - 1


@pytest.mark.parametrize("width", [400, 1280])
def test_every_entry_at_the_root_can_be_reached_and_no_box_is_blank(opened, width):
    entries = [
        ("large", 900_000),
        ("aten::a_middling_operator", 90_000),
        *((f"op{n}", n + 1) for n in range(90)),
    ]
    page = opened(totals(*entries), width)
    assert all(re.search(r"\w|\+", each) for each in page.texts(".boxes button"))
    assert page.each(".boxes span", "each.scrollWidth <= each.clientWidth").count(False) == 0
    assert set(column(page, ".children", "name")) == {name for name, _ in entries}
    page.focus(".boxes button", "large")
    page.press("ArrowRight", "ArrowRight", "Enter")
    assert "op0" in column(page, ".children", "name")
    assert "large" not in column(page, ".children", "name")
    page.focus(".children tbody tr:last-child button")
    page.press("Enter")
    assert page.focused() == "op0 1 ns"


def test_many_steps_are_also_columns(opened, tmp_path):
    page = opened(job(tmp_path, steps=20, ranks=1), steps=range(4, 20))
    assert page.texts("#by-step .across *") == ["step 4", "step 19"]
    page.hover("#by-step .area", across=0.1)
    assert page.text("#by-step .reading").startswith("step 5: elapsed 1.00 ms · busy 350.00 µs")


def test_a_datasets_page_names_and_draws_the_slowdown(opened, tmp_path):
    """From night 8 on, attention takes 700 µs and not 400, in steps of 700 µs more."""
    runs = [
        spanfold.read(
            put(tmp_path / f"{at * 7 % 13}.json", night(at, 400 if at < 8 else 700)),
            labels={"branch": "main", "night": at},
        )
        for at in range(12, 0, -1)
    ]
    page = opened(spanfold.merge(runs), 400)
    assert page.text("#trend h2") == "Trend over night"
    assert page.texts("#trend .finding")[0].startswith("Slower since night=8 ")
    assert page.texts("#trend .across *") == ["1", "12"]
    assert page.text("#trend .reading").endswith("elapsed 1.40 ms · slower from here")
    page.focus("#trend .area")
    page.press("ArrowLeft")
    assert re.fullmatch("night 7 · .* · elapsed 1.10 ms", page.text("#trend .reading"))
    assert {"name": "attention", "growth": "300.00 µs"}.items() <= cells(page, ".growth")[0].items()
    assert len(cells(page, "#by-run")) == 12


def test_nothing_is_clipped_or_overprinted_at_any_width(tab, pair_of_jobs):
    page = tab.open(pair_of_jobs)
    for name in ("Differences", "New"):
        page.click("nav button", name)
        for width in (400, 1280):
            page.resize(width)
            assert page.run(MISPLACED) == []


def test_a_narrow_heat_map_shows_its_values(opened):
    builder = spanfold.Builder("mine")
    for layer in range(40):
        builder.total("gemm", 100 + layer, role="operator", layer=layer)
    page = opened(builder.build(), 400)
    assert page.texts("#heat td")[1:] == [f"{100 + layer} ns" for layer in range(40)]
    assert page.run(MISPLACED) == []


def test_names_stay_text_in_labels_tooltips_and_tables(opened):
    builder = spanfold.Builder("<i>p</i>")
    for at, name in enumerate(NAMES):
        builder.total(name, 100 - at, role="operator", layer=at)
    page = opened(builder.build(), groups={"<u>g</u>": ["**"]})
    assert page.text("h1") == "<i>p</i> profile"
    for selector in ("#by-op .name", "#heat .name", "#table td:first-child"):
        assert page.texts(selector) == NAMES
    assert page.texts("#by-group .name") == ["<u>g</u>"]
    assert set(page.texts(".boxes span:first-child")) == {"Wall time", *NAMES}
    page.hover(".boxes button", "<b>")
    assert page.text("#tip strong") == "<b>x</b>"
    assert page.texts(":is(main, #tip) :is(a, b, i, u, script)") == []


def test_sorting_goes_by_the_text_shown_and_what_is_left_out_is_said(opened):
    long = f"void alpha<{'int, ' * 40}int>(float*)"
    page = opened(totals((long, 10**6), *((f"op{n}", 5000 - n) for n in range(4099))))
    assert "Left out to keep this file small: 4 of the smallest rows" in page.text("#table")
    assert "4 of the smallest nodes" in page.text("#flame")
    assert page.each("#table .scroll", "(each.scrollTop = 500, each.scrollTop)") == [500]
    page.focus("#table th button", "name")
    page.press("Enter")
    assert page.each("#table .scroll", "each.scrollTop") == [0]
    assert [each[:5] for each in column(page, "#table", "name")[:4]] == ["alpha", "op0", "op1", "op2"]


def test_an_empty_profile(opened):
    assert "no spans or totals" in opened(spanfold.Builder("mine").build()).text("main")


def test_time_outside_any_layer_is_not_the_largest_layer(opened):
    builder = spanfold.Builder("mine")
    builder.total("load", 9000)
    builder.total("gemm", 1000, role="operator", layer=4)
    assert opened(builder.build()).texts(".tile strong")[-1] == "layer 4"


def test_the_devices_times_stand_once_with_their_changes(tab, pair_of_jobs):
    page = tab.open(pair_of_jobs)
    assert page.text("#verdict h2").startswith("Slower")
    assert "slower" in page.texts("#verdict [data-word]")
    # In each of 7 steps, a kernel takes 50 µs that were idle before.
    changes = {row["time"]: row["change"] for row in cells(page, "#devices")}
    assert changes == {
        "window": "0 ns",
        "busy": "+350.00 µs",
        "idle": "-350.00 µs",
        "exposed communication": "0 ns",
    }
    assert "first work to last" not in page.text("main").lower()
    assert column(page, "#by-idle", "change")[0] == "-700.00 µs"


def test_only_the_verdict_says_faster_or_slower(opened):
    """Half as many calls, each as long as before."""
    page = opened(totals(("mm", 8000, 8), ("add", 800, 8)), new=totals(("mm", 4000, 4), ("add", 400, 4)))
    assert list(cells(page, "#table")[0].values())[:6] == [
        "mm",
        "8.00 µs",
        "4.00 µs",
        "-4.00 µs",
        "-50.0%",
        "8 → 4",
    ]
    assert not re.search("faster|slower", " ".join(page.texts("section")), re.IGNORECASE)
    assert GREEN not in page.each(".track > *", "each.style.backgroundColor")


def test_a_change_within_noise_is_called_so_and_has_no_colour(opened):
    def steps(*lengths):
        builder = spanfold.Builder("mine")
        for step, ms in enumerate(lengths):
            builder.span("step", step * 10**8, ms * 10**6, role="step", step=step)
        return builder.build()

    page = opened(steps(10, 14, 12, 9, 15), new=steps(9, 13, 11, 15, 10))
    assert page.texts("#verdict [data-word]") == ["within noise"]
    assert GREEN not in page.each(".track > *", "each.style.backgroundColor")


def test_two_benchmarks_show_tokens_a_second_and_their_builds(opened):
    old, new = (FIXTURES / "ggml/bench" / name for name in ("b6191.jsonl", "b9222.json"))
    page = opened(spanfold.read(old), 400, new=spanfold.read(new))
    stated = {"base": list(map(json.loads, old.read_text().splitlines())), "new": json.loads(new.read_text())}
    for side, tests in stated.items():
        shown = [row["t/s"] for row in cells(page, "#by-benchmark") if row["side"] == side]
        assert sorted(shown) == sorted(f"{test['avg_ts']:,.2f}" for test in tests)
        assert tests[0]["build_commit"] in page.text(".differ")
    assert page.run(MISPLACED) == []


def test_unmatched_entries_are_pointed_out(opened):
    page = opened(totals(("a", 30), ("b", 70)), new=totals(("a", 30), ("c", 90)))
    assert page.text(".unmatched").startswith(
        "1 added (75.0% of the new profile), 1 removed (70.0% of the base)"
    )


def test_a_basis_that_one_side_lacks_did_not_fall_to_zero(opened, tmp_path):
    base = job(tmp_path, ranks=1)
    page = opened(base, new=profile_of(tmp_path, [span("conv", 0, 90, cat="cpu_op")]))
    assert page.text("#verdict h2").startswith("Cannot judge")
    assert page.text("#table .sums") == "In all: 700.00 µs → not recorded"


def test_cycles_against_time_are_compared_as_shares(opened):
    new = spanfold.Builder("b")
    for name, cycles in (("matmul", 900), ("softmax", 100)):
        new.total(name, None, cycles=cycles, role="operator")
    page = opened(totals(("matmul", 50), ("softmax", 50)), new=new.build())
    assert "comparing shares, not amounts" in page.text(".warnings")
    assert sorted(column(page, "#table", "points")) == ["+40.0", "-40.0"]


def test_real_kernels_under_an_operator_are_told_apart_and_timed(opened):
    trace = shared("formats/kineto/traces/resnet-checkpointing.json.gz")
    page = opened(spanfold.read(trace))
    page.click(".boxes button", "aten::convolution_backward")
    names = column(page, ".children", "name")
    assert len(set(names)) == len(names) > 5
    at = next(at for at, name in enumerate(names) if "_wrw_" in name and "…" in name)  # no other op runs it
    page.focus(".children td .name", names[at])
    page.press("Enter")
    whole, events = page.focused(), json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    recorded = {each["args"]["correlation"] for each in events if each.get("cat") == "cuda_runtime"}
    ours = [each for each in events if each["name"] == whole and each["args"]["correlation"] in recorded]
    assert column(page, ".children", "total")[at] == f"{sum(each['dur'] for each in ours):.2f} µs"
