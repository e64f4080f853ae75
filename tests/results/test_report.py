import html
import json
import os
import re
import shutil
import subprocess

import pytest

from stocktune.errors import InputError
from stocktune.results import load
from tests.results.simulated_runs import Builder, simulated_run

MARKUP = '</script><img src=x onerror="window.ran=1"><a href="#x">{{7*7}}</a>'
_WATCH = """<head><script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("unhandledrejection", (event) => problems.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""
_INSPECT = """<script>setTimeout(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const table = all("table").at(-1);
  const heading = all("th", table).find((each) => each.textContent === "parameter count");
  const sorted = () =>
    (heading.click(), all("tbody tr", table).map((row) => row.cells[heading.cellIndex].textContent));
  document.body.textContent = JSON.stringify({
    problems,
    injected: all("img, a[href='#x'], svg a").length + (window.ran ?? 0),
    marks: Object.fromEntries(all("figure").map((each) => [
      each.querySelector("h3").textContent, all(".point, .js-line, .hm image", each).length])),
    legends: all(".legendtext").map((each) => each.textContent),
    cells: all("td", table).map((each) => each.textContent),
    rising: sorted(),
    falling: sorted(),
  });
}, 3000)</script></body></html>"""


def in_chromium(page, folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    watched = folder / "watched.html"
    watched.write_text(page.replace("<head>", _WATCH, 1).rpartition("</body>")[0] + _INSPECT, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [chromium, *flags, "--virtual-time-budget=5000", "--dump-dom", watched.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_offline_the_charts_draw_the_tables_sort_and_text_stays_text(tmp_path):
    run = load(simulated_run(tmp_path / "run", 20, families={"eight-class": ("mlp", MARKUP)}, days=40))
    seen = in_chromium(run.report().read_text(encoding="utf-8"), tmp_path)
    assert (seen["problems"], seen["injected"]) == ([], 0)
    assert {title.partition(":")[0] for title in seen["marks"]} == {
        "Learning curves",
        "Cumulative spread",
        "Daily spread",
        "Best score against CPU time",
        "Pareto front",
        "Parameter importance",
        "Confusion matrix",
    }
    assert min(seen["marks"].values()) > 0
    assert {MARKUP, "stopped by ASHA"} <= set(seen["legends"])
    assert MARKUP in seen["cells"]
    counts = sorted(run.top(None)["parameter_count"].dropna())
    assert seen["rising"] == [f"{count:,}" for count in counts] + [""] * 3
    assert seen["falling"] == [f"{count:,}" for count in reversed(counts)] + [""] * 3


def test_a_running_search_has_a_report_that_says_so(tmp_path):
    run = load(simulated_run(tmp_path / "run", 8, finished=False, days=30))
    page = run.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count("There is no verdict, because the search is still running") == 3
    with pytest.raises(InputError, match="run's own file"):
        run.report(tmp_path / "run" / "run.sqlite")


def test_a_run_without_figures_has_a_report(tmp_path):
    builder = Builder(tmp_path / "run.sqlite")
    builder.trial("rank", status="running")
    builder.trial("binary", status="failed", reason="<b>no room</b>")
    builder.connection.commit()
    assert "&lt;b&gt;no room" in load(tmp_path).report().read_text(encoding="utf-8")
