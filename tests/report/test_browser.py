"""The report in Chromium and in Firefox."""

import functools
import gzip
import json

import pytest

import spanfold
from tests.support import shared
from tests.traces import event, kernel, launch, profile_of, span

NAMES = ["</script><script>x=1</script>", "<b>x</b>", "a&lt;b<br>%{x} $y$", "<a href='#z'>é漢</a>"]
# They differ only where the first and the last 100 characters do not reach.
KERNELS = [f"cutlass_{'sm80_' * 450}tile{tile}_{'align8_' * 30}kernel" for tile in (64, 128)]

# Text that is cut off, that leaves the page, or that lies over other text.
MISPLACED = """(() => {
    const found = [], placed = [], walker = document.createTreeWalker(document.querySelector('main'), 4);
    for (const range = document.createRange(); walker.nextNode();) {
        const node = walker.currentNode, parent = node.parentElement;
        if (parent.closest('select')) continue;
        range.selectNode(node);
        const frame = parent.closest('.boxes button, .scroll, .bars, .card, main').getBoundingClientRect();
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
    return document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : found;
})()"""


@pytest.fixture
def opened(tab, tmp_path):
    def open_report(profile, width=1280, **options):
        spanfold.write_report(profile, tmp_path / "r.html", **options)
        return tab.open(tmp_path / "r.html", width)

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


def test_figures_sorting_search_and_sections(opened):
    page = opened(model())
    assert page.texts(".tile strong") == ["9.50 µs", "matmul", "gemm", "layer 1"]
    assert page.texts(".tile > :last-child")[2] == "self time 6.00 µs, 63.2%"
    assert "not a timeline" in page.text("#flame")
    assert page.texts("#by-op .value") == ["6.00 µs, 63.2%", "3.50 µs, 36.8%"]
    page.hover("#heat .bar:last-child .track", across=0.75)
    assert page.texts("#tip > *") == ["softmax", "layer 1", "self 2.00 µs"]

    page.click("#table button", "by op")
    assert page.texts("#table td:first-child") == ["gemm", "softmax"]
    page.click("#table th button", "calls")
    assert page.texts("#table td:first-child") == ["softmax", "gemm"]
    page.type("#table input", "SOFT")
    assert page.texts("#table td:first-child") == ["softmax"]

    page.click("#sections button", "Device cycles")
    assert page.texts(".tile strong") == ["77 cycles"]
    assert page.each("main section", "each.id") == ["flame", "table", "facts"]


def test_it_opens_with_findings_and_pictures_why(opened, tmp_path):
    page = opened(job(tmp_path))
    cards = page.each("main section", "each.id")
    assert cards[:6] == ["findings", "devices", "idle", "steps", "ranks", "memory"]
    # Each rank works within 1,500 µs: rank 0 for 700 µs, and rank 1 for 500.
    assert page.texts("#findings li > *")[:2] == [
        "The 2 GPUs were idle 60% of the time, nearly all of it waiting for the host.",
        "spanfold summary IN --by idle",
    ]
    assert page.texts("#devices .value") == ["46.7% busy of 1.50 ms", "33.3% busy of 1.50 ms"]
    assert page.texts("#idle .value") == ["800.00 µs", "1.00 ms"]
    widths = page.each("#steps .bar:first-child .track > *", "parseFloat(each.style.width)")
    assert widths == pytest.approx([15, 20, 65])
    assert page.texts("#ranks .value") == ["others waited 0 ns for it", "others waited 200.00 µs for it"]
    assert "2 of the job's 8 ranks are present" in page.text("#ranks")
    assert page.texts("#memory .up *") == ["0", "2 MiB", "4 MiB"]
    assert page.texts("#memory .value") == ["3.00 MiB, 75.0%", "1.00 MiB, 25.0%"]
    page.hover("#memory .area", across=0.25)
    assert page.texts("#tip > *") == ["0 ns", "allocated 4.00 MiB"]
    headings = page.texts("#table th")
    assert headings[-3:] == ["self per rank, median", "self per rank, max", "slowest"]
    assert all(text.startswith("rank ") for text in page.texts("#table td:last-child"))


def test_many_steps_are_columns(opened, tmp_path):
    page = opened(job(tmp_path, steps=20, ranks=1), steps=range(4, 20))
    assert page.texts("#steps .across *") == ["step 4", "step 19"]
    assert page.texts("#steps .up *") == ["0", "0.5 ms", "1 ms"]
    page.hover("#steps .area", across=0.1)
    assert page.texts("#tip > *")[:3] == ["step 5", "1.00 ms", "compute 150.00 µs (15.0%)"]


def test_a_zoomed_box_lists_its_children_and_each_has_a_tooltip(opened, tmp_path):
    page = opened(job(tmp_path, ranks=1))
    page.click(".boxes button", "conv")
    assert page.texts(".children td:nth-child(2)") == ["200.00 µs", "100.00 µs"]
    for tile, shown in zip(("tile64", "tile128"), page.texts(".children .name")[1:], strict=True):
        assert tile in shown
    labels = page.texts(".boxes button")
    assert any("tile64" in each and each.endswith("200.00 µs") for each in labels)
    page.hover(".boxes button", page.texts(".children .name")[2])
    name, figures, _ = page.texts("#tip > *")
    assert "tile128" in name
    assert figures == "total 100.00 µs · self 100.00 µs · calls 2 · mean 50.00 µs"
    page.click("#flame button", "Reset zoom")
    assert page.text(".children") == ""


def test_the_keyboard_zooms_in_and_out_and_opens_a_name(opened, tmp_path):
    page = opened(job(tmp_path, ranks=1))
    page.focus("#flame input")
    page.press("Tab", "ArrowDown", "ArrowRight")
    assert page.focused() == "conv 300.00 µs"
    assert page.texts("#tip > *")[0] == "conv"
    page.press("Enter", "ArrowDown", "Enter", "Tab", "Enter")
    assert page.text(".children h3") == KERNELS[0]
    page.press("Escape")
    assert page.text(".children h3") == "conv"
    page.press("Escape")
    assert (page.text(".children"), page.focused()) == ("", "conv 300.00 µs")

    page.focus("#table .name[role]", "cutlass")
    short = page.focused()
    page.press(" ")
    assert page.focused() == KERNELS[0]
    page.press("Enter")
    assert page.focused() == short


def test_nothing_is_clipped_or_overprinted_at_any_width(opened, tmp_path):
    page = opened(job(tmp_path, steps=7), new=job(tmp_path, steps=7, slow=2))
    for tab in ("Differences", "New"):
        page.click("nav button", tab)
        page.each("details", "each.open = true")
        for width in (400, 1280):
            page.resize(width)
            assert page.run(MISPLACED) == []
    page.resize(400)
    narrow = page.texts(".boxes button")
    page.click("nav button", "New")
    assert page.texts(".boxes button") == narrow


def test_names_stay_text_in_labels_tooltips_and_tables(opened):
    builder = spanfold.Builder("<i>p</i>")
    for at, name in enumerate(NAMES):
        builder.total(name, 100 - at, role="operator", layer=at)
    page = opened(builder.build(), groups={"<u>g</u>": ["**"]})
    assert page.text("h1") == "<i>p</i> profile"
    for selector in ("#by-op .name", "#heat .bar + .bar .name", "#table td:first-child"):
        assert page.texts(selector) == NAMES
    assert page.texts("#by-group .name") == ["<u>g</u>"]
    assert set(page.texts(".boxes span:first-child")) == {"Wall time", *NAMES}
    page.hover(".boxes button", "<b>")
    assert page.text("#tip strong") == "<b>x</b>"
    assert page.texts(":is(main, #tip) :is(a, b, i, u, script)") == []


def test_sorting_starts_at_the_top_and_goes_by_the_text_shown(opened):
    builder = spanfold.Builder("mine")
    for at, name in enumerate([f"void alpha<{'int, ' * 40}int>(float*)", *(f"op{n}" for n in range(80))]):
        builder.total(name, at + 1)
    page = opened(builder.build())
    assert page.each("#table .scroll", "(each.scrollTop = 500, each.scrollTop)") == [500]
    page.focus("#table th button", "name")
    page.press("Enter")
    assert page.each("#table .scroll", "each.scrollTop") == [0]
    assert [each[:5] for each in page.texts("#table td:first-child")[:4]] == ["alpha", "op0", "op1", "op2"]


def test_a_search_outlives_its_tab_and_says_when_nothing_matches(opened):
    page = opened(model(), new=model(4000))
    page.type("#table input", "soft")
    page.click("nav button", "Base")
    assert page.texts("#table td:first-child") == ["softmax"]
    page.type("#flame input", "gemm")
    assert page.text("#flame [role=status]") == "1 box matches."
    page.click("#sections button", "Device cycles")
    assert page.text("#flame [role=status]") == "No name matches “gemm”."
    assert page.text("#table [role=status]") == "No row matches “soft”."


def test_differences_open_with_the_verdict(opened):
    page = opened(model(), new=model(mm_ns=4000))
    assert page.text("#verdict h2") == "Slower: wall time grew by 21.05%."
    assert page.texts(".tile strong") == ["9.50 µs", "11.50 µs", "+2.00 µs"]
    assert page.texts("#changes :is(.swatch, .name, .value)") == [
        "slower: more self time",
        "gemm",
        "+2.00 µs",
    ]
    page.click("#changes button", "by kind")
    assert page.texts("#changes .name") == ["matmul"]
    page.click("nav button", "New")
    assert "gemm 8.00 µs" in page.texts(".boxes button")


def test_what_rounds_to_zero_has_no_sign(opened):
    page = opened(model(mm_ns=10**9), new=model(mm_ns=10**9 - 1))
    assert page.text("#verdict h2").startswith("About the same")
    assert page.texts("#table tbody tr:first-child td")[4:9] == [
        "-2 ns",
        "0.0%",
        "100.0%",
        "100.0%",
        "0.0 points",
    ]
    assert not any(zero in page.text("main") for zero in ("+0", "-0"))


def test_unmatched_entries_are_pointed_out(opened, tmp_path):
    base = job(tmp_path, ranks=1)
    assert opened(base, new=job(tmp_path, ranks=1, slow=2)).texts("#changes .warnings") == []
    page = opened(base, new=job(tmp_path, ranks=1, names=["hip_a", "hip_b"]))
    assert "2 are only in the base (42.9% of it), and 2 only in the new" in page.text("#changes .warnings")


def test_a_basis_that_one_side_lacks_did_not_fall_to_zero(opened, tmp_path):
    base = job(tmp_path, ranks=1)
    with pytest.warns(spanfold.SpanfoldWarning):
        page = opened(base, new=profile_of(tmp_path, [span("conv", 0, 90, cat="cpu_op")]))
    assert page.text("#verdict h2").startswith("Cannot judge")
    assert page.texts(".tile strong") == ["700.00 µs", "not recorded", "0 added"]


def test_cycles_against_time_are_compared_as_shares(opened):
    base, new = spanfold.Builder("a"), spanfold.Builder("b")
    for name, ns, cycles in (("matmul", 50, 900), ("softmax", 50, 100)):
        base.total(name, ns, role="operator")
        new.total(name, None, cycles=cycles, role="operator")
    with pytest.warns(spanfold.SpanfoldWarning, match="comparing shares"):
        page = opened(base.build(), new=new.build())
    assert "comparing shares, not amounts" in page.text(".warnings")
    assert sorted(page.texts("#changes .value")) == ["+40.0 points", "-40.0 points"]


def test_what_is_left_out_is_said(opened):
    builder = spanfold.Builder("mine")
    for at in range(4100):
        builder.total(f"op{at}", at + 1)
    page = opened(builder.build())
    assert "Left out to keep this file small: 4 of the smallest rows" in page.text("#table")
    assert "4 of the smallest nodes" in page.text("#flame")


def test_an_empty_profile(opened):
    assert "no spans or totals" in opened(spanfold.Builder("mine").build()).text("main")


def test_time_outside_any_layer_is_not_the_largest_layer(opened):
    builder = spanfold.Builder("mine")
    builder.total("load", 9000)
    builder.total("gemm", 1000, role="operator", layer=4)
    assert opened(builder.build()).texts(".tile strong")[-1] == "layer 4"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    @functools.cache
    def written(*names):
        base, *new = (spanfold.read(shared(f"formats/kineto/traces/{name}.json.gz")) for name in names)
        spanfold.write_report(
            base, path := tmp_path_factory.mktemp("real") / "r.html", new=next(iter(new), None)
        )
        return path

    return written


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
def test_a_real_comparison_gives_elapsed_time_and_fits_a_phone(tab, real):
    page = tab.open(real("diff-control", "diff-test"), 400)
    assert page.text("#verdict h2").startswith("Slower: elapsed time")
    assert page.text("#verdict p strong") == "+60.4%"
    assert page.texts("#changes .value")[0] == "+90.20 ms"
    assert page.run(MISPLACED) == []


def test_real_kernels_under_an_operator_are_told_apart_and_timed(tab, real):
    page = tab.open(real("resnet-checkpointing"))
    page.click(".boxes button", "aten::convolution_backward")
    names = page.texts(".children td .name")
    assert len(set(names)) == len(names) > 5
    at = next(at for at, name in enumerate(names) if "_wrw_" in name and "…" in name)  # no other op runs it
    page.focus(".children td .name", names[at])
    page.press("Enter")
    trace = shared("formats/kineto/traces/resnet-checkpointing.json.gz").read_bytes()
    whole, events = page.focused(), json.loads(gzip.decompress(trace))["traceEvents"]
    recorded = {each["args"]["correlation"] for each in events if each.get("cat") == "cuda_runtime"}
    ours = [each for each in events if each["name"] == whole and each["args"]["correlation"] in recorded]
    total = f"{sum(each['dur'] for each in ours):.2f} µs"
    assert page.texts(".children td:nth-child(2)")[at] == total
    page.hover(".boxes button", names[at])
    assert f"total {total}" in page.text("#tip")
