"""What the report says, and how it looks in a real browser."""

import base64
import io
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium import webdriver

from popbias_pipeline import audit, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.report.budgets import overruns_of_cells
from popbias_pipeline.report.charts import Panel, Series, for_plotly
from popbias_pipeline.report.sentences import gain_and_cost
from support import EASE, skewed_log, top_lists, wait_for

SETTINGS = {"evaluation.resamples": 40}


def lists(history, model=EASE):
    return top_lists(Cell.parse({"model": model}), history, 10).frame(
        history.user_ids, history.item_ids
    )


def test_missing_lists_lead_and_systems_are_compared_on_the_users_of_both(history):
    systems = {"top": lists(history, "most_popular"), "half": lists(history)[:995]}
    found = audit(*split(skewed_log()), systems, settings=SETTINGS)
    headline = found.report.partition('class="answer"')[2].partition("</ul>")[0]
    for text in (headline, str(found)):
        assert "no list for 100 of 200 test users" in text and "1 list shorter than 10" in text
        assert "n the 99 users for whom both have a full list" in text
    assert "more accuracy" in headline and "gained" in str(found)
    assert "treated" not in found.report.partition('id="plotly"')[0]
    assert "<th>Compared with</th>" in found.report and "evaluation.resamples=40" in found.report


def test_two_seeds_are_called_too_few():
    before, *after = (
        pd.DataFrame(dict.fromkeys(("ieo", "opportunity_gini", "ndcg"), [x] * 3))
        for x in (0.1, 0.4, 0.6)
    )
    changes = difference(after, [before] * 2).assign(against="plain").set_index("metric")
    assert "took IEO from 0.100 to 0.500 (but 2 seeds are too few" in gain_and_cost(changes)


def losses(*rows):
    """Changes from an NDCG of 1, each with an interval of 0.02 to either side."""
    table = pd.DataFrame(rows, columns=["cell", "against", "change"])
    change = table["change"]
    return table.assign(
        metric="ndcg", before=1, relative=change, low=change - 0.02, high=change + 0.02
    )


def test_a_cost_over_the_budget_is_said_against_the_cells_own_model_only():
    goal = {"kind": "auto", "max_ndcg_loss": "5%"}
    cells = {"plain": Cell.parse({"model": EASE}), "other": Cell.parse({"model": "counts"})}
    cells |= dict.fromkeys(("dear", "cheap"), Cell.parse({"model": EASE, "reranker": goal}))
    rows = ("dear", "plain", -0.064), ("cheap", "plain", -0.05), ("cheap", "other", -0.3)
    ((_, outcome, (subject, words)),) = overruns_of_cells(losses(*rows), cells, {})
    assert (outcome, subject) == ("unclear", "dear:")
    assert "cost 6.4% of NDCG on these rows, which is over its budget of 5%" in words


def test_a_tuned_cell_over_its_budget_is_said_too():
    tuned = {"model": "counts", "against": ["plain"], "max_ndcg_loss": 0.05}
    cells = {"plain": Cell.parse({"model": EASE}), "tuned": Cell.parse(tuned)}
    ((_, outcome, (_, words)),) = overruns_of_cells(losses(("tuned", "plain", -0.08)), cells, {})
    assert outcome == "broken"
    assert "cost 8.0% of NDCG on these rows, which is over its budget of 5%" in words


def test_twin_panels_have_one_scale():
    twins = for_plotly([Panel("x", "y", [Series("a", [1, 2], [0, top], 0)]) for top in (1, 10)])
    assert twins[0]["layout"] == twins[1]["layout"]
    assert twins[0]["layout"]["yaxis"]["range"][1] > 10


def test_a_few_periods_are_the_only_dates_on_their_axis():
    months = pd.date_range("2011-09-01", periods=3, freq="MS")
    (figure,) = for_plotly([Panel("period", "y", [Series("a", months, [1, 2, 3], 0)])])
    assert list(map(pd.Timestamp, figure["layout"]["xaxis"]["tickvals"])) == list(months)


@pytest.fixture
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromedriver, which CI installs")
    options = webdriver.ChromeOptions()
    flags = [
        "headless",
        "disable-gpu",
        # The report is one local file, so the browser has no reason to use the network.
        "disable-background-networking",
        "disable-component-update",
        "disable-quic",
        "disable-sync",
        "no-first-run",
        "no-proxy-server",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.mark.slow
def test_it_fits_a_desk_a_phone_and_a4(history, tmp_path, browser):
    names = ["推荐系统", "<b>bold", *(f"pointwise_sam_reg_{n}" for n in range(7))]
    systems = {name: lists(history, EASE | {"l2": 3**n}) for n, name in enumerate(names)}
    audit(*split(skewed_log()), systems, settings=SETTINGS).save(tmp_path)

    def every(selector, value):
        return browser.execute_script(
            f"return [...document.querySelectorAll('{selector}')].map(e => {value})"
        )

    for width in (390, 1280):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get((tmp_path / "report.html").as_uri())
        wait_for(lambda: every("body", "e.dataset.drawn")[0])
        every("details.fold", "e.open = true")
        wait_for(lambda: all(every(".chart", "Boolean(e.data)")))
        assert every("html", "e.scrollWidth")[0] <= width
        assert max(every(".main-svg", "e.getBoundingClientRect().right")) <= width
        assert min(every(".xtick text, .legendtext", "e.getBoundingClientRect().height")) >= 12
    assert not any(every(".scroll", "e.scrollWidth > e.clientWidth"))
    assert set(names) <= set(every(".legendtext", "e.textContent"))
    colours = every(".chart", "e.data.filter(t => t.name).map(t => t.marker.color)")[1]
    assert len(set(colours)) == len(colours) == 11
    point = browser.find_element("css selector", ".scatterlayer .point")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", point)
    webdriver.ActionChains(browser).move_to_element(point).perform()
    hovered = wait_for(lambda: every(".hovertext", "e.textContent"))[0]
    assert "0." in hovered and any(name in hovered for name in names)

    browser.execute_cdp_cmd("Emulation.setAutoDarkModeOverride", {"enabled": True})
    label = browser.find_element("css selector", ".chart .xtitle").screenshot_as_png
    assert np.median(Image.open(io.BytesIO(label)).convert("L")) > 200  # it stands on white
    browser.execute_cdp_cmd("Emulation.setAutoDarkModeOverride", {"enabled": False})

    a4 = browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
    (tmp_path / "a4.pdf").write_bytes(base64.b64decode(a4["data"]))
    printed = subprocess.check_output(["pdftotext", "-layout", tmp_path / "a4.pdf", "-"], text=True)
    assert printed.count("by demand") >= len(names)  # closed sections too
    last = pd.read_parquet(tmp_path / names[-1] / "metrics.parquet").query("k == 10")["value"]
    assert all(f"{value:.3f}" in printed for value in last if 0.01 < value < 1)


@pytest.mark.slow
def test_on_a_phone_a_swipe_over_a_plot_scrolls_and_wide_tables_say_so(history, tmp_path, browser):
    systems = {"top": lists(history, "most_popular"), "ease": lists(history)}
    audit(*split(skewed_log()), systems, settings=SETTINGS).save(tmp_path)
    size = {"width": 390, "height": 900, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    browser.get((tmp_path / "report.html").as_uri())
    value = browser.execute_script
    wait_for(lambda: value("return document.body.dataset.drawn"))
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size | {"width": 380})
    axis = "return document.querySelector('.chart').layout.yaxis.range"
    before = value(axis)
    box = value("return document.querySelector('.nsewdrag').getBoundingClientRect()")
    start = box["top"] + box["height"] - 20
    for kind, moved in [
        ("Start", 0),
        *(("Move", 20 * step) for step in range(1, 9)),
        ("End", None),
    ]:
        points = [] if moved is None else [{"x": 200, "y": start - moved}]
        touch = {"type": f"touch{kind}", "touchPoints": points}
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
    assert value("return scrollY") > 80
    assert value(axis) == pytest.approx(before, abs=0.01)
    assert not [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]
    value("document.querySelectorAll('details.fold').forEach(e => e.open = true)")
    wait_for(lambda: value("return document.querySelector('.scroll.wide')"))
    cues = (
        "return [...document.querySelectorAll('.scroll')].map(e => [e.scrollWidth > e.clientWidth, "
    )
    cues = value(cues + "e.classList.contains('wide')])")
    assert all(is_wide == has_cue for is_wide, has_cue in cues) and any(cue for _, cue in cues)


@pytest.mark.slow
def test_back_returns_from_a_term(history, tmp_path, browser):
    audit(*split(skewed_log()), lists(history), settings=SETTINGS).save(tmp_path)
    browser.get(address := (tmp_path / "report.html").as_uri())
    browser.find_element("css selector", ".fold > summary").click()
    browser.find_element("css selector", ".term").click()
    assert browser.find_element("id", "term-treatment").is_displayed()
    browser.back()
    assert browser.current_url == address
