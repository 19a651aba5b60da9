"""The page in Chromium, on a phone's screen and on a desk's. Each test leaves its pictures in its folder."""

import shutil

import pytest
from formats import pages
from formats.browser import Browser

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]

PATHS = {
    "mismatch": lambda folder: pages.record(folder, "mismatch"),
    "clean": lambda folder: pages.record(folder, "clean"),
    "hang": lambda folder: pages.record(folder, "hang"),
    "crash": lambda folder: pages.record(folder, "crash"),
    "awkward": lambda folder: pages.record(folder, "mismatch", pages.AWKWARD, name=pages.AWKWARD),
    "huge": lambda folder: pages.dumps_with_faults(folder / "dumps", 60, "W" * 5000),
}
# What sticks out of the screen or of its own box. Only the aligned calls may scroll sideways.
CLIPPED = """[...document.querySelectorAll('body *')].filter(each => !each.matches('.scroll') && (
    (!each.closest('.scroll') && each.getBoundingClientRect().right > innerWidth) ||
    (each.clientWidth > 0 && each.scrollWidth > each.clientWidth + 3))).map(each => each.outerHTML.slice(0, 200))"""
SMALLEST_TEXT = (
    "Math.min(...[...document.querySelectorAll('body *')].map(e => parseFloat(getComputedStyle(e).fontSize)))"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.mark.parametrize("story", PATHS)
def test_the_page_fits_the_screen_and_loads_nothing(browser, tmp_path, story):
    path = pages.write_page(PATHS[story](tmp_path), tmp_path / "page.html")
    page = pages.read_page(path)
    for width, scheme in ((360, "light"), (1280, "dark")):
        browser.open(path, width, scheme)
        browser.save_picture(tmp_path / f"{width}.png")
        assert [each["request"]["url"] for each in browser.told("Network.requestWillBeSent")] == [path.as_uri()]
        assert browser.told("Log.entryAdded") == browser.told("Page.javascriptDialogOpening") == []
        assert browser.value_of("document.body.textContent").strip() == page.texts("body")[0].strip()
        assert browser.value_of("document.querySelector('h1').getBoundingClientRect().bottom") < 720
        browser.value_of("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert browser.value_of("document.documentElement.scrollWidth") <= browser.value_of("innerWidth") == width
        assert browser.value_of(CLIPPED) == []
        assert browser.value_of(SMALLEST_TEXT) >= 12
