"""The page in a real browser: at two widths, light, dark and printed."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pytest_cvgl import judge
from pytest_cvgl.images import encode_jpeg
from pytest_cvgl.reports.folder import write_reports
from pytest_cvgl.results.examples import Example
from support.outcomes import full_run, made_up
from support.pictures import scene

# For each piece of visible text: its size in pixels, and its contrast by WCAG's formula.
LEGIBILITY = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const light = colours => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim());
  return [...document.body.querySelectorAll('*')].filter(e => hasText(e) && e.checkVisibility())
    .map(e => {
      const style = getComputedStyle(e), behind = [], matrix = e.getScreenCTM?.();
      for (let at = e; at; at = at.parentElement)
        behind.unshift(getComputedStyle(at).backgroundColor);
      const [ink, paper] = [light([matrix ? style.fill : style.color]), light(['#fff', ...behind])];
      const scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
      return [parseFloat(style.fontSize) * scale, Math.max(ink / paper, paper / ink)];
    });
}"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root, picture = tmp_path_factory.mktemp("pages"), encode_jpeg(scene(100, 640), 80)
    gates = ["each: recall@1 >= 20%", "each fog: recall@5 >= 30%"]
    ours = judge(full_run(0.8, 0.7, fog=0.0, snow=0.8, frost=0.68), gates, full_run(0.8, 0.7))
    example = Example("retrieval", "fog-3", 0, {"Query, clean": picture, "True tile": picture})
    write_reports(root / "baseline", {"x" * 150: ours}, [example])
    runs = {"a/" * 40: full_run(0.8, 0.6, fog=0.1), "b": full_run(0.8, 0.7)}
    for results in runs.values():
        results.provenance["official_queries"] = 100  # which brings in the paper's eight models
    write_reports(root / "comparison", {name: judge(results) for name, results in runs.items()})
    errors = {"clean": np.ones(40)} | {f"fog-{n}": np.linspace(0, 9 * n, 40) for n in range(1, 6)}
    localizer = made_up("localization", errors, ["São Paulo", "<b>"] * 20)
    write_reports(root / "localization", {"c": judge(localizer, "each: median_error < 9")})
    return root


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


@pytest.mark.parametrize("name", ["baseline", "comparison", "localization"])
def test_all_text_is_legible_and_nothing_is_cut_off(page, pages, name):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((pages / name / "report.html").as_uri())
    for width, media, scheme in (
        (1280, "screen", "light"),
        (360, "screen", "dark"),
        (700, "print", "dark"),
    ):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media, color_scheme=scheme)
        sizes, contrasts = np.transpose(page.evaluate(LEGIBILITY))
        assert sizes.min() >= 10.5
        assert contrasts.min() >= 4.5
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".key:visible").count() == page.locator(".heat").count() > 0
    assert page.locator(".figures svg:visible").count() >= 2
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []


def test_a_cell_opens_and_the_map_can_show_each_gates_metric(page, pages):
    page.goto((pages / "baseline/report.html").as_uri())
    assert page.locator(".failures").bounding_box()["y"] < 400
    page.get_by_label("fog-3: 0.0").first.click()
    opened = page.locator(":popover-open")
    assert "70 of 100 queries broke" in opened.inner_text()
    assert opened.locator("img").first.bounding_box()["width"] > 500
    page.keyboard.press("Escape")
    page.get_by_label("snow-1: 80.0").first.click()
    assert "No query broke" in opened.inner_text()
    page.keyboard.press("Escape")
    page.get_by_text("recall@5 fails G2").click()
    assert page.locator("td.fails:visible i").all_inner_texts() == ["G2"] * 5
