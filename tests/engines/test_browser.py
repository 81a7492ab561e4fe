"""What a newcomer sees on opening the link that `fitpath ui` prints."""

import os
import shutil

import pytest

from fitpath.report.comparison import write_comparison
from fitpath.report.leaderboard import RunSummary, rank_runs

pytestmark = pytest.mark.slow

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1600,1200",
)


@pytest.fixture
def browser(tmp_path, monkeypatch):
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    monkeypatch.setenv("SE_OFFLINE", "true")
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs the extra dev")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.implicitly_wait(60)
        yield opened


def test_the_link_leads_to_the_sweep_its_children_curves_and_figures(bench, browser, free_port):
    def find_element(path):
        return browser.find_element("xpath", path)

    def save_screenshot(name):
        browser.save_screenshot(bench.directory / f"{name}.png")

    parent = bench.train("-m", "data=diabetes", "model=ridge,lasso", "model.degree=1,2")
    children = bench.search_child_runs(parent.info.run_id)
    best = bench.client.get_run(parent.data.tags["fitpath.best_run_id"])
    ui = bench.start("ui", "--port", free_port)
    browser.get(next(line for line in ui.stdout if line.startswith("Open")).split()[1])

    sweep = "//a[.='sweep of model, model.degree on diabetes']"
    find_element(
        "//*[@role='columnheader'][contains(., 'val_rmse')]"
    )  # our view has replaced MLflow's
    find_element(f"{sweep}/ancestor::*[@role='gridcell']//button").click()
    assert len(children) == 4
    for run in children:
        row = f"//*[@row-id='{run.info.run_id}']"
        assert find_element(f"{row}//a").text == run.info.run_name
        score = find_element(f"{row}/*[@col-id='metrics.`val_rmse`']").text
        assert float(score) == pytest.approx(run.data.metrics["val_rmse"])
    save_screenshot("runs")

    # The columns survive a reload, and include the score of a task that had no runs before.
    assert "Override saved view" in ui.stdout.readline()
    find_element("//button[contains(., 'Override saved view')]").click()
    classifier = bench.train("data=moons", "model=logistic", "model.lam=1", "training=exact")
    browser.refresh()
    row = f"//*[@row-id='{classifier.info.run_id}']"
    score = find_element(f"{row}/*[@col-id='metrics.`val_log_loss`']").text
    assert float(score) == pytest.approx(classifier.data.metrics["val_log_loss"])

    find_element("//a[.='Models']").click()
    for run in (*children, classifier):
        find_element(f"//*[@col-id='source'][contains(., '{run.info.run_name}')]")
    save_screenshot("models")
    browser.back()

    find_element(sweep).click()
    find_element(f"//strong[contains(., 'Best: {best.info.run_name}')]")
    save_screenshot("sweep")

    find_element("//a[.='Open the best run']").click()
    browser.switch_to.window(browser.window_handles[-1])
    find_element(f"//h2[contains(., '{best.info.run_name}')]")
    find_element("//*[@role='tab'][.='Model metrics']").click()
    history = bench.client.get_metric_history(best.info.run_id, "curve/val_rmse")
    card = "//*[@data-testid='experiment-view-compare-runs-card'][contains(., '(curve/val_rmse)')]"
    plot = find_element(f"{card}//*[contains(@class, 'js-plotly-plot')][.//*[@class='js-line']]")
    drawn = browser.execute_script("return arguments[0].data[0].y", plot)
    assert len(drawn) > 10 and drawn == pytest.approx([point.value for point in history])
    save_screenshot("metrics")

    find_element("//*[@role='tab'][.='Artifacts']").click()
    find_element("//*[text()='figures']").click()
    figures = sorted(bench.get_artifact_path(best, "figures").iterdir())
    for figure in figures:
        shown = find_element(f"//*[text()='{figure.name}']")
    shown.click()
    image = find_element(f"//img[@alt='figures/{figures[-1].name}']")
    width = int.from_bytes(figures[-1].read_bytes()[16:20])  # from the PNG's header
    bench.wait_until(lambda: image.get_property("naturalWidth") == width, ui)
    save_screenshot("artifacts")


def test_report_shows_the_verdict_and_every_score_at_390_px(browser, tmp_path):
    runs = []
    for index, loss in enumerate((0.2061, 0.2143, 0.3578)):
        metrics = {"val_log_loss": loss, "test_log_loss": loss, "val_auc": 0.75}
        name, params = "adaboost for defaulted on lending_club", {"model.max_depth": str(index + 1)}
        scores = (loss - 0.01, loss + 0.01), (0.4, 0.5)
        status = "stopped at a learner no better than chance"
        runs.append(
            RunSummary(f"{index:032}", name, params, metrics, "log_loss", *scores, "", status)
        )
    write_comparison(rank_runs(runs), tmp_path)
    screen = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get((tmp_path / "report.html").as_uri())
    browser.save_screenshot(tmp_path / "report.png")
    verdict = browser.find_element("css selector", "section > :first-child")
    assert verdict.text.startswith("Best: adaboost for defaulted on lending_club, max_depth=1,")
    for element in (verdict, *browser.find_elements("css selector", ".runs td")):
        assert element.rect["x"] + element.rect["width"] <= screen["width"]
    best_row = browser.find_element("css selector", ".runs .best").rect
    assert best_row["y"] + best_row["height"] <= screen["height"]
    verdict.find_element("tag name", "a").click()
    assert browser.find_element("css selector", "details[open] code").text == runs[0].run_id


def test_a_run_report_shows_its_figures_and_segments_at_390_px(bench, browser):
    run = bench.train("data=diabetes", "model=ols", "model.degree=1", "training=exact")
    screen = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(bench.get_artifact_path(run, "report.html").as_uri())
    assert "better than the baseline" in browser.find_element("css selector", ".verdict").text
    images = browser.find_elements("tag name", "img")
    assert len(images) == len(list(bench.get_artifact_path(run, "figures").iterdir()))
    assert all(image.get_property("naturalWidth") for image in images)
    for element in (*images, *browser.find_elements("css selector", "article > .grid table")):
        assert element.rect["x"] + element.rect["width"] <= screen["width"]
