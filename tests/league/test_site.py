from pathlib import Path

from tests.league.support import FORMULA, MARKUP, PATH_LIKE, rows_of


def test_the_site_in_a_browser(small, browser):
    page, problems, requests = browser.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    site = Path("out/tiny-pairs").absolute()
    page.goto((site / "index.html").as_uri())

    assert page.title() == "<b>Ligue d'été</b>: tiny-pairs"
    assert page.locator("img, b, script").count() == 0
    assert page.locator("section h2").all_inner_texts() == ["Images", "References"]
    images = page.locator("section").first
    assert images.locator("bdi").all_inner_texts() == [PATH_LIKE, "good", MARKUP, FORMULA, "missing"]
    assert images.locator(".rank").all_inner_texts() == ["1", "1", "3", "", ""]
    scores = ["1.000", "1.000", f"{rows_of()[MARKUP]['score']:.3f}", "", ""]
    assert images.locator(".score").all_inner_texts() == scores
    assert "policy_error" in images.locator(".notes").nth(3).inner_text()
    assert page.locator(".score").first.evaluate("cell => getComputedStyle(cell).fontWeight") == "700"
    assert all((site / link.get_attribute("href")).is_file() for link in page.locator("a").all())

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    images.get_by_role("link", name="Replay").nth(2).click()
    page.wait_for_url("**/replays/*.html")
    page.get_by_text(MARKUP).first.wait_for()
    assert problems == []
    assert all(url.startswith(("file:", "data:")) for url in requests)
    page.close()
