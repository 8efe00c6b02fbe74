"""The page, used as a reader uses it."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from gradloom.tools.inspection.page import write_page
from gradloom.tools.inspection.subject import Subject, load

TESTS = Path(__file__).parents[3]


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.locator("#view")


def open_pass(page, name):
    button = page.locator(".pass", has_text=name).first
    button.click()
    expect(button).to_have_attribute("aria-current", "true")


def test_a_step_opens_folded_by_phase_and_cell_and_unfolds(visit, dump_page):
    page = visit(dump_page)
    expect(page.locator("#facts")).to_contain_text("2 ranks")
    open_pass(page, "autodiff")
    lids, cards = page.locator(".lid .name").all_text_contents(), page.locator(".card")
    assert {"forward", "backward"} <= set(lids)
    folded = cards.count()
    page.locator(".folded[aria-label=body]").first.click()
    assert cards.count() > folded
    expect(page.locator("#details")).to_contain_text("forward › body")  # noqa: RUF001
    page.locator(".lid[aria-label=body]").first.click()
    expect(cards).to_have_count(folded)


def test_a_cell_that_is_called_twice_is_drawn_twice(visit, dump_page):
    page = visit(dump_page)
    open_pass(page, "traced")
    expect(page.locator(".card[aria-label=relu]")).to_have_count(2)


def test_search_leads_to_a_node_its_script_line_and_its_kernel(visit, dump_page):
    page = visit(dump_page)
    page.keyboard.press("/")
    page.keyboard.type("forward head matmul")
    details = page.locator("#details")
    expect(details).to_contain_text("1 node found")
    expect(page.locator(".card.found")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator(".card.selected")).to_be_in_viewport()
    expect(details.locator(".script .current")).to_contain_text("return self.head(x)")
    expect(details).to_contain_text(re.compile(r"train\.py:\d+"))
    expect(details).to_contain_text("of a step")
    details.get_by_text("Loops of this kernel").click()
    expect(details).to_contain_text("launch ")
    expect(open_tab(page, "IR").locator(".selected").first).to_contain_text("fused(")


def test_passes_show_what_they_changed_and_why_not(visit, dump_page):
    page = visit(dump_page)
    view = open_tab(page, "Changes")
    open_pass(page, "autodiff")
    expect(view.locator("tr", has_text="conv_grad_filter")).to_contain_text("+2")
    page.keyboard.press("ArrowRight")
    expect(view.locator("h2")).to_have_text("partition")
    open_pass(page, "insert-allreduce")
    expect(view.locator("tr", has_text="reduce_gradients")).to_contain_text("1")
    open_pass(page, "lower-to-int8")
    expect(view).to_contain_text("No node was added")
    open_pass(page, "fuse-kernels")
    expect(view).to_contain_text("not fused with")


def test_the_schedule_shows_memory_buckets_and_times(visit, dump_page):
    page = visit(dump_page)
    expect(page.locator("#timeline .area")).to_have_count(3)
    expect(page.locator("#timeline .bucket")).to_have_count(2)
    page.get_by_role("button", name="By step").click()
    page.locator("#timeline .chart").click(position={"x": 700, "y": 30})
    expect(page.locator("#timeline .pin")).to_have_count(1)
    assert open_tab(page, "Memory").locator(".buffer").count() > 5
    expect(open_tab(page, "Kernels")).to_contain_text("GFLOP/s")


def test_the_graph_is_dragged_and_zoomed_and_a_drag_opens_nothing(visit, dump_page):
    page = visit(dump_page)
    card = page.locator(".folded[aria-label=body]").first
    before, cards = card.bounding_box(), page.locator(".card").count()
    card.hover()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 50, before["y"])
    page.mouse.up()
    assert card.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=2)
    assert page.locator(".card").count() == cards
    page.get_by_role("button", name="+", exact=True).click()
    assert card.bounding_box()["width"] == pytest.approx(1.25 * before["width"], abs=2)


def test_names_stay_text(visit, dump_page, markup):
    page = visit(dump_page)
    elements = page.locator("script, img").count()
    page.get_by_label("Search").fill("onerror matmul")
    page.keyboard.press("Enter")
    expect(page.locator("#graph")).to_contain_text(markup)
    expect(page.locator("#details")).to_contain_text(markup)
    expect(page.locator("#details")).to_contain_text("<b>a comment</b></script>")
    open_pass(page, "fuse-kernels")
    for tab in ("Changes", "IR", "Kernels"):
        expect(open_tab(page, tab)).to_contain_text(markup)
        assert page.locator("script, img").count() == elements


@pytest.mark.parametrize(
    ("file", "tabs"),
    [
        ("compiler/fixtures/version_1.ir", "Graph"),
        ("compiler/passes/general/autodiff_loop.ir", "Graph IR Memory Kernels"),
        ("conformance/files/cntk_residual.model", "Graph IR Memory Kernels Tensors"),
        ("conformance/files/mindspore_1.0_types.ckpt", "Tensors"),
    ],
)
def test_other_files_have_the_tabs_that_suit_them(visit, tmp_path, file, tabs):
    write_page(load(TESTS / file), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    shown = page.get_by_role("tab").all_text_contents()
    assert set(tabs.split()) <= set(shown) and shown[0] == tabs.split()[0]
    for tab in shown:
        expect(open_tab(page, tab)).not_to_be_empty()


def test_tensors_are_searched_and_their_faults_are_counted(visit, tmp_path, markup):
    tensors = {markup: np.array([np.nan, -1e308, 1e308]), "empty": np.zeros(0, np.float32)}
    write_page(Subject(markup, tensors=tensors), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    expect(page).to_have_title(markup)
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Search").fill("onerror")
    expect(page.locator("tbody tr")).to_have_text([re.compile("1 not finite")])


def test_thousands_of_nodes_in_no_cell_are_folded_into_runs(visit, tmp_path):
    chain = "".join(f"%{n + 1} = tanh(%{n}) : f32[2]\n" for n in range(1200))
    (tmp_path / "long.ir").write_text(f"graph @long(%0: f32[2]) {{ {chain} return %1200 }}")
    write_page(load(tmp_path / "long.ir"), tmp_path / "page.html")
    expect(visit(tmp_path / "page.html").locator(".card")).to_have_count(21)
