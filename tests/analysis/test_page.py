import csv
from xml.etree import ElementTree

import numpy as np
import pytest

from separation.api import load_trials
from separation.cli.main import main
from tests.analysis.bags import copy_run, truncate_bag, update_trial
from tests.browser import open_browser

MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)>'\"&amp;"
FORMULA = "=1+1"


@pytest.fixture(scope="module")
def run_directory(runs, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("page") / "<b>day"
    run = copy_run(runs["pellets"], run_directory / "pellets")
    copy_run(runs["regrasp"], run_directory / "regrasp")
    update_trial(run / "trial-0001", condition=MARKUP, policy=MARKUP, metrics={MARKUP: MARKUP})
    update_trial(run / "trial-0002", condition=FORMULA, fault=MARKUP)
    truncate_bag(run / "trial-0003")
    assert main(["report", str(run_directory)]) == 0
    return run_directory


@pytest.fixture(scope="module")
def browser():
    with open_browser() as session:
        yield session


@pytest.fixture
def page(browser, run_directory):
    browser.page.goto((run_directory / "report.html").as_uri())
    browser.page.wait_for_selector("#detail h3")
    yield browser.page
    assert (browser.errors, browser.list_requested_hosts()) == ([], set())


def open_trial(page, index):
    row = page.locator("#rows > button").nth(index)
    row.click()
    page.locator("#detail h3", has_text=row.locator(".id").inner_text()).wait_for()
    return page.locator("#detail")


def test_page_markup_in_labels_is_escaped(page):
    assert page.title() == "Trials in <b>day"
    cells = page.locator("td").all_text_contents()
    assert MARKUP in cells
    assert FORMULA in cells
    assert MARKUP in open_trial(page, 0).locator("dd").all_text_contents()
    assert open_trial(page, 1).locator(".notice").inner_text() == MARKUP
    assert page.locator("img, b").count() == 0
    assert page.locator("script").count() == 1


def test_csv_formula_in_label_is_escaped(run_directory):
    with (run_directory / "report.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["condition"] for row in rows[:2]] == [MARKUP, f"'{FORMULA}"]


def test_page_trial_has_sensor_joint_and_estimate_plots(page):
    for index, prefixes in ((0, ("Touch", "Joints", "Belief")), (3, ("Touch", "Tool", "Belief"))):
        plots = open_trial(page, index).locator("svg")
        titles = [plot.get_attribute("aria-label") for plot in plots.all()]
        assert all(any(title.startswith(prefix) for title in titles) for prefix in prefixes)
        assert "truth" in plots.locator("text").all_text_contents()


def test_page_plot_matches_recorded_signal(page, run_directory):
    path = open_trial(page, 0).locator("svg").first.locator("path").last.get_attribute("d")
    x, y = np.array([point.split() for point in path[1:].split("L")], float).T
    ticks = load_trials(run_directory)[0].ticks
    assert np.corrcoef(x, ticks.time_s)[0, 1] > 0.9999
    assert np.corrcoef(y, ticks.readings["skin/taxels"].sum(axis=(1, 2)))[0, 1] < -0.9999


def test_page_filters_select_incomplete_trial_and_search_match(page):
    page.select_option("#kind", "incomplete")
    assert page.inner_text("#shown") == "1 of 6"
    detail = open_trial(page, 2)
    assert "incomplete" in detail.inner_text()
    assert detail.locator("svg").count() >= 2
    page.select_option("#kind", "")
    page.fill("#search", FORMULA)
    assert page.locator("#rows > button:visible").count() == 1


def test_page_plot_exports_as_svg_and_png(page):
    saved = {}
    for file_format in ("SVG", "PNG"):
        with page.expect_download() as download:
            page.locator("[data-success] button", has_text=file_format).first.click()
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    texts = list(ElementTree.fromstring(saved["pellets-success.svg"]).itertext())
    assert f"condition {FORMULA}" in texts
    assert saved["pellets-success.png"].startswith(b"\x89PNG")
