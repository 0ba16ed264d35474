"""The live page in headless Chromium, and who may use it."""

import base64
import json
import re
import ssl
import tomllib

import pytest
from playwright.sync_api import expect

from motserve_client.watcher.cameras import health
from motserve_client.watcher.state.store import Progress, Record
from tests.support.cameras import mjpeg_camera
from tests.support.footage import encoded
from tests.support.programs import needs
from tests.support.servers import MOTSERVE, ServerProcess, free_port, wait_until
from tests.support.sites import Watcher, camera_table, pacing, watching, webhook, write_laps, write_site
from tests.support.stack import make_secrets

NAME = '<img src=x onerror="document.title=1"> & /#?'
EDIT = {"action": "add", "camera": NAME, "kind": "lines", "name": "theirs", "points": [[0, 0], [1, 1]]}


@pytest.fixture(scope="module")
def site(blob_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    dead = camera_table("yard", f"rtsp://viewer:hunter2@127.0.0.1:{free_port()}/hunter2", "")
    return write_site(folder, blob_server, camera_table(NAME, write_laps(folder / "laps.mp4", 60), "# Mine.\n"), dead)


@pytest.fixture(scope="module")
def watcher(site):
    with Watcher(site, "--realtime") as watcher:
        yield watcher


def at(page, x, y):
    """The place on the screen of a point of the large picture."""
    box = page.locator("#stage canvas").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag(page, start, end):
    page.mouse.move(*at(page, *start))
    page.mouse.down()
    page.mouse.move(*at(page, *end), steps=3)
    page.mouse.up()


def wait_for_picture(page):
    expect(page.locator("#stage .card")).to_have_css("--aspect", str(320 / 240))


def saved(site, kind):
    return tomllib.loads(site.read_text())["cameras"][0].get(kind, [])


@needs("chromium")
def test_a_line_is_drawn_counts_and_is_moved_and_deleted(browser, watcher, site):
    page, requests, errors, before = browser.new_page(), [], [], site.read_text()
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(watcher.printed_url)
    expect(page.locator("#grid h2")).to_have_text([NAME, "yard"])
    page.locator(".card.up").click()
    wait_for_picture(page)

    page.get_by_role("button", name="Add line").click()
    drag(page, (0.5, 0.995), (0.5, 0.2))
    page.get_by_label("Name").fill("<b>gate")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#shapes h3")).to_have_text("<b>gate")
    (line,) = saved(site, "lines")
    assert line["points"] == [[pytest.approx(0.5, abs=0.01), 1], pytest.approx([0.5, 0.2], abs=0.01)]
    assert "# Mine." in site.read_text()
    for count in page.locator("#shapes b").all():
        expect(count).not_to_have_text("0")
    assert watcher.metric("motserve_line_crossings_total", camera=NAME, line="<b>gate") >= 2

    page.get_by_role("button", name="Edit").click()
    drag(page, (0.5, 0.2), (0.6, 0.3))
    page.get_by_role("button", name="Save").click()
    wait_until(lambda: saved(site, "lines")[0]["points"][1] == pytest.approx([0.6, 0.3], abs=0.01))
    expect(page.locator("#draft")).to_be_hidden()
    page.get_by_role("button", name="Edit").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#shapes li")).to_have_count(0)
    assert site.read_text() == before

    assert not errors and page.title() == "site · motserve"
    assert all(url.startswith((watcher.url, "data:")) for url in requests)
    page.close()


@needs("chromium")
def test_a_phone_fits_it_shows_a_dead_camera_and_draws_a_zone_by_touch(browser, watcher, site):
    page = browser.new_page(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    page.goto(watcher.printed_url)
    expect(page.locator(".card.down .problem")).to_contain_text("Cannot read the camera")
    assert "hunter2" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".card.up").tap()
    wait_for_picture(page)
    page.get_by_role("button", name="Add zone").tap()
    for corner in (0.6, 0.1), (0.9, 0.9), (0.9, 0.1), (0.6, 0.9):
        page.touchscreen.tap(*at(page, *corner))
    page.get_by_role("button", name="Save").tap()
    expect(page.locator("#draft-error")).to_contain_text("its edges must not cross")
    page.get_by_role("button", name="Cancel").tap()
    page.get_by_role("button", name="Add zone").tap()
    for corner in (0.6, 0.1), (0.9, 0.1), (0.9, 0.9), (0.6, 0.9):
        page.touchscreen.tap(*at(page, *corner))
    page.get_by_role("button", name="Save").tap()
    expect(page.locator("#shapes .classes")).to_contain_text("mean stay")
    assert len(saved(site, "zones")[0]["points"]) == 4
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


def test_no_other_site_can_read_it_or_change_the_file(watcher, site):
    before = site.read_text()
    for headers in {"Host": "shop.example"}, {"Origin": "http://shop.example"}, {"Sec_Fetch_Site": "same-site"}:
        for path, body in ("api/site", None), ("api/picture?camera=yard", None), ("metrics", None), ("api/edit", EDIT):
            assert watcher.http(path, body, **headers)[0] == 403
    assert watcher.http("api/edit", EDIT, Content_Type="text/plain")[0] == 415
    assert watcher.http("api/edit", EDIT | {"kind": "source"})[0] == 400
    assert site.read_text() == before
    assert watcher.http("", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200
    assert watcher.http("", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe")[0] == 403


def test_s59_on_loopback_only_the_probe_and_the_metrics_need_no_token(watcher, site):
    before, token = site.read_text(), watcher.printed_url.partition("?token=")[2]
    private = ["", "api/site", "api/picture?camera=yard", "api/set-aside?output=events"]
    private += ["api/day", "api/report", "pictures/a.jpg"]
    for wrong in "", "Bearer ", f"Bearer {token[:-1]}":
        for path, body in [*((path, None) for path in private), ("api/edit", EDIT), ("api/send-again", EDIT)]:
            assert watcher.http(path, body, Authorization=wrong)[0] == 401
    assert site.read_text() == before
    assert [watcher.http(path, Authorization="")[0] for path in ("livez", "metrics")] == [200, 200]
    assert watcher.http(f"api/site?token={token}", Authorization="")[0] == 200


def test_s59_a_token_that_is_removed_from_its_file_stops_working(blob_server, site, tmp_path):
    tokens, hall = tmp_path / "tokens", camera_table("hall", site.with_name("laps.mp4"))
    tokens.write_text("first\nsecond\n")
    guarded = write_site(tmp_path, blob_server, hall, top='[page]\ntoken_file = "tokens"')
    with Watcher(guarded, "--realtime") as watcher:

        def accepted():
            offers = "", "first", "second", "third"
            return [token for token in offers if watcher.http("api/site", Authorization=f"Bearer {token}")[0] == 200]

        assert accepted() == ["first", "second"] and "first" not in watcher.log
        tokens.write_text("second\nthird\n")
        assert accepted() == ["second", "third"]
        tokens.unlink()
        assert accepted() == []


@needs("chromium")
def test_s60_s61_the_page_says_what_is_starting_silent_waiting_refused_and_lost(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "SILENCE_SECONDS", 2)
    monkeypatch.setenv("MOTSERVE_BLOB_GATE", str(tmp_path / "gate"))
    page, refuses = browser.new_page(locale="en-GB"), [True]
    with (
        ServerProcess("blobs", wait=False, port=free_port()) as server,
        mjpeg_camera([encoded(pacing(index)) for index in range(25)], hangs=True) as (url, _requests),
        webhook(answer=lambda event: (400 if refuses and event["id"] == "bad" else 204, {})) as (hook, taken),
    ):
        output = f'mqtt = "mqtt://me:hunter2@127.0.0.1:{free_port()}/a"\nwebhook = "http://{hook}/hunter2"'
        path = write_site(tmp_path, server, camera_table("door", url), output=output, top="max_state_megabytes = 1")
        with watching(path) as (site, _get):
            assert page.goto(site.url.partition("?")[0]).status == 401
            expect(page.locator("body")).to_contain_text("Open the whole address")
            page.goto(site.url)
            expect(page.locator("#starting")).to_contain_text("The server is starting")
            expect(page.locator("#summary")).not_to_contain_text("0 of 0")
            expect(page.locator("#problems")).to_contain_text(re.compile(r"output.mqtt: cannot connect .*\(since \d"))
            assert "token" not in page.url and page.reload().status == 200
            (tmp_path / "gate").touch()
            expect(page.locator(".card.down .problem")).to_contain_text(re.compile("The camera sends nothing, since "))

            outputs, site.store.outputs = site.store.outputs, ["mqtt"]
            site.store.save("other", Progress(), 3000 * [Record("2027-01-01", json.dumps({"id": 500 * "x"}))])
            site.store.outputs = outputs
            site.store.save("other", Progress(), [Record("2027-01-01", '{"id": "bad"}')])
            mqtt, hooked = (page.locator("#outputs li").nth(place) for place in (0, 1))
            expect(mqtt).to_contain_text(re.compile(r"Failing · [\d,]+ events are waiting · [\d,]+ events were disc"))
            expect(hooked).to_contain_text(re.compile('1 event was refused and set aside.*status 400: {"id": "bad"}'))
            page.screenshot(path=tmp_path / "page.png")
            assert "hunter2" not in page.content()
            with page.expect_download() as download:
                hooked.get_by_role("link", name="Download").click()
            assert download.value.path().read_text() == '{"id": "bad"}\n'
            refuses.clear()
            hooked.get_by_role("button", name="Send again").click()
            wait_until(lambda: {"id": "bad"} in taken)
            expect(hooked).not_to_contain_text("set aside")
        expect(page.locator("#problems")).to_contain_text("The watcher does not answer")
    page.close()


@needs("openssl")
def test_with_a_token_and_tls_only_the_probe_is_open(blob_server, site, tmp_path):
    secrets = make_secrets(tmp_path)
    token = (secrets / "token").read_text().strip()
    table = '[page]\ntoken_file = "secrets/token"\ntls_certificate = "secrets/tls.crt"\ntls_key = "secrets/tls.key"'
    guarded = write_site(tmp_path, blob_server, camera_table("hall", site.with_name("laps.mp4")), top=table)
    with Watcher(guarded, "--realtime", tls=ssl.create_default_context(cafile=secrets / "tls.crt")) as watcher:
        assert watcher.url.startswith("https:") and watcher.http("livez")[0] == 200
        password = base64.b64encode(f"anyone:{token}".encode()).decode()
        for path in "", "api/site", "metrics":
            for wrong in "", "Bearer wrong", "Basic !", "Bearer é":
                assert watcher.http(path, Authorization=wrong)[0] == 401
            for right in f"Bearer {token}", f"Basic {password}":
                assert watcher.http(path, Authorization=right)[0] == 200


def test_the_live_demo_shows_its_scene_and_counts(psmot_server, tmp_path):
    command = [*MOTSERVE, "demo", "--live", "--server", psmot_server.address]
    with Watcher(tmp_path / "none", command=command) as demo:
        wait_until(lambda: demo.metric("motserve_line_crossings_total"))
        frame = json.loads(demo.http("api/picture?camera=square")[1])
        assert frame["tracks"] and base64.b64decode(frame["jpeg"]).startswith(b"\xff\xd8")
        assert demo.stop() == 0
