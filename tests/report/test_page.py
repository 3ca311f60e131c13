import base64
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from pystan_mix import NetworkRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SCRIPT, DOLLARS = "<script>x()</script>", r"$\bad{ to $5"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words, self.addresses = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)

    def figure_text(self):
        images = (base64.b64decode(address.split(",")[1]) for address in self.addresses)
        return [text for image in images for text in ElementTree.fromstring(image).itertext()]


def network(**settings):
    short = {"n_neurons": 4, "sampler": "direct", "warmup": 150, "draws": 150, "max_depth": 6}
    return NetworkRegressor(**short | settings, random_state=0, progress=False)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rng = np.random.default_rng(0)
    a, b, days = rng.uniform(-1, 1, (3, 120))
    level = rng.choice(["_under", "<b>&\x07", "東京"], 120)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta((400 * days).round(), "D")
    X = pd.DataFrame({DOLLARS: a, "long" * 40: b, "_site": level, "when": dates, "idle": b[::-1]})
    y = pd.Series(2 * a + b + days + (level == "_under") + rng.normal(0, 0.4, 120), name=SCRIPT)
    model = network().fit(X, y)
    model.audit(points=2, draws=60)
    path = tmp_path_factory.mktemp("report") / "report.html"
    model.report(path)
    return path


def test_the_verdict_comes_first_and_every_section_follows(report):
    text = Page(report).text
    order = [
        "Use this fit with care",
        "No, not converged",
        "What to do",
        "The linear model",
        f"leans most on {DOLLARS}",
        "Predicted against observed",
        "LOO-PIT",
        "Rows with Pareto k above",
        "How each column was read",
        "Appendix",
        "Divergences:",
        "Ranks.",
        "Proved for this fit",
        "Only observed",
        "Not known",
        "random_state=0",
        "CmdStan 2.",
    ]
    places = [text.index(words) for words in order]
    assert places == sorted(places)
    assert "could not draw" not in text
    assert "The effect of idle" not in text


def test_users_text_stays_text_and_nothing_is_fetched(report):
    page = Page(report)
    assert not page.tags & {"script", "b", "link", "iframe"}
    assert f"Predicting {SCRIPT}" in page.text
    assert all(address.startswith("data:image/svg+xml;base64,") for address in page.addresses)
    assert {SCRIPT, DOLLARS, "_site", "_under", "東京"} <= set(page.figure_text())


@pytest.mark.parametrize(
    ("settings", "X", "words"),
    [
        ({"chains": 1}, np.arange(30.0), ["One chain", "there is only one"]),
        ({"draws": 3}, np.arange(30.0), ["need 100 draws", "too few, or vary too little"]),
        ({}, np.ones(30), ["No input varies", "Nothing was measured"]),
        ({}, np.arange(2.0), ["2 rows are too few"]),
    ],
)
def test_what_is_undefined_gets_a_sentence_and_never_passes(tmp_path, settings, X, words):
    network(**settings).fit(X[:, None], np.sin(np.arange(len(X)))).report(tmp_path / "r.html")
    text = Page(tmp_path / "r.html").text
    assert all(each in text for each in words), text
    assert "passed its checks" not in text
    assert not re.search(r"\b(nan|inf|None)\b", text.split("To repeat this fit")[0])


@pytest.mark.slow
def test_the_file_stays_small_with_many_rows_and_columns(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (20_000, 14))
    model = network(warmup=30, draws=60, max_depth=2).fit(X, X.sum(axis=1))
    model.report(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 3e6
    assert "a random 1,000 of the 20,000 rows" in Page(tmp_path / "r.html").text


FRAME = """<iframe src="report.html" width="{width}" height="900"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document, images = [...page.images];
  document.querySelector("pre").textContent = JSON.stringify({{
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: images.length,
    broken: images.filter(image => !image.naturalWidth).length,
    narrowest: Math.min(...images.map(image => image.width)),
    verdict: page.querySelector(".headline").getBoundingClientRect().bottom,
    brief: page.querySelector(".beside").getBoundingClientRect().bottom,
  }});
}};</script>"""


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1280])
def test_the_page_fits_a_phone_and_a_desktop_in_chromium(report, tmp_path, width):
    browser = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    assert browser, "Install Chromium to run the browser tests."
    # In a frame, since headless windows are never as narrow as a phone.
    frame = report.with_name(f"frame{width}.html")
    frame.write_text(FRAME.format(width=width))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", frame.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    found = json.loads(re.search("<pre>(.*)</pre>", shown)[1])
    assert (found["overflow"], found["broken"]) == (0, 0)
    assert found["images"] >= 12
    assert found["narrowest"] >= 280
    assert found["verdict"] < 400
    assert found["brief"] < 900 or width < 1000, "a desktop's first screen has the whole summary"
