"""What people do on the page, in headless Chromium: read the day, fetch a report, and set up a camera."""

import csv
import datetime
import re
import signal
import tomllib
from contextlib import closing

import pytest
from playwright.sync_api import expect

from motserve_client.watcher.cameras.tally import Tally
from motserve_client.watcher.config.site_file import read_site
from motserve_client.watcher.state.store import Store
from tests.client.watcher.test_history import BERLIN, walk_past
from tests.client.watcher.test_page import at, drag, saved, wait_for_picture
from tests.support.cameras import mjpeg_camera
from tests.support.footage import encoded
from tests.support.programs import needs
from tests.support.servers import PATIENCE_SECONDS, wait_until
from tests.support.sites import SHAPES, Watcher, camera_table, pacing, walks_table, watching, write_site, write_walks

pytestmark = needs("chromium")

COMMENTED = SHAPES.replace("[[0.5, 1], [0.5, 0]]", "[\n  [0.5, 1],  # The sill.\n  [0.5, 0],  # The lintel.\n]")


@pytest.fixture(scope="module")
def still_url():
    with mjpeg_camera([encoded(pacing(25))]) as (url, _requests):
        yield url


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(locale="en-GB", timezone_id="Asia/Tokyo"), []
    page.set_default_timeout(1000 * PATIENCE_SECONDS)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def edit(page, name):
    page.locator("#shapes li", has=page.get_by_role("heading", name=name, exact=True)).get_by_role("button").click()


def save(page):
    press(page, "Save")
    expect(page.locator("#draft")).to_be_hidden()


def test_a_manager_reads_today_and_an_earlier_day_and_fetches_a_report(blob_server, tmp_path, still_url, page):
    shapes = SHAPES.replace('"right", "left"', '"in", "out"') + "alert_after_seconds = 0\nalert_picture = true\n"
    path = write_site(tmp_path, blob_server, camera_table("door", still_url, shapes), top='timezone = "Europe/Berlin"')
    day = datetime.datetime.now(BERLIN).date() - datetime.timedelta(2)
    with closing(Store(tmp_path / "state", 2**20)) as store:
        tally = Tally(read_site(write_site(tmp_path / "then", None, camera_table("door", still_url))).cameras[0], store)
        for track, hour in enumerate([8, 8, 17]):
            walk_past(tally, datetime.datetime.combine(day, datetime.time(hour, track), BERLIN).timestamp(), track)
        tally.finish()
    with watching(path) as (site, _get):
        page.goto(site.url)
        door, zone = page.locator(".tile.lines"), page.locator(".tile.zones")
        expect(page.locator("#day-name")).to_contain_text("Today")
        expect(door.locator(".figure")).to_have_text(["0 in", "0 out", "0 in − out"])
        expect(zone).to_contain_text("1 inside now")
        expect(page.locator("#alerts")).to_contain_text("Tall in east")
        expect(page.locator("#alerts img")).to_have_js_property("naturalWidth", 320)
        expect(page.locator("#events")).to_contain_text("Tall entered east")
        page.get_by_label("Day", exact=True).fill((day + datetime.timedelta(1)).isoformat())
        press(page, "The day before")
        expect(door.locator(".figure")).to_have_text(["3 in", "0 out", "3 in − out"])
        expect(door).to_contain_text(re.compile("in: person 3.*Not watched for 2"))
        expect(door.locator("[title='08:00: 2 in, 0 out; not watched for 1 h']")).to_have_count(1)
        press(page, "Report")
        page.get_by_label("Interval").select_option("1d")
        with page.expect_download() as download:
            press(page, "Download CSV")
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [(row["date"], row["direction"], row["count"]) for row in rows[:2]] == [
        (str(day), "in", "3"),
        (str(day), "out", "0"),
    ]


def test_p1_p2_p5_p7_shapes_movements_and_the_ground_are_set_with_the_mouse(blob_server, tmp_path, still_url, page):
    path = write_site(tmp_path, blob_server, camera_table("hall", still_url, COMMENTED))
    with watching(path) as (site, _get):
        page.goto(f"{site.url}#camera=hall")
        wait_for_picture(page)
        press(page, "Add movement")
        for point in (0.5, 0.5), (0.9, 0.5):
            page.mouse.click(*at(page, *point))
        save(page)
        assert saved(path, "movements") == [{"name": "middle to east", "from": "middle", "to": "east"}]

        edit(page, "middle")
        drag(page, (0.5, 0.005), (0.3, 0.3))
        press(page, "Undo")
        press(page, "Flip")
        page.get_by_label("Name").fill("gate")
        save(page)
        assert (saved(path, "lines")[0]["points"], saved(path, "movements")[0]["from"]) == (
            [[0.5, 0], [0.5, 1]],
            "gate",
        )
        assert "# The sill." in path.read_text() and "# The lintel." in path.read_text()

        edit(page, "east")
        page.get_by_label("Alert after").fill("30")
        page.get_by_label("With a picture").check()
        save(page)
        assert (saved(path, "zones")[0]["alert_after_seconds"], saved(path, "zones")[0]["alert_picture"]) == (30, True)

        press(page, "Set ground")
        for corner in (0.1, 0.9), (0.9, 0.9), (0.6, 0.2), (0.4, 0.2):
            page.mouse.click(*at(page, *corner))
        page.get_by_label("1 to 2").fill("10")
        page.get_by_label("2 to 3").fill("100")
        save(page)
        assert saved(path, "ground")["metres"] == [[0, 0], [10, 0], [10, 100], [0, 100]]

        press(page, "Add mask")
        for corner in (0.1, 0.1), (0.3, 0.1), (0.3, 0.3), (0.2, 0.5):
            page.mouse.click(*at(page, *corner))
        press(page, "Undo")
        page.get_by_role("button", name="Save").dblclick()
        expect(page.locator("#shapes li")).to_have_count(5)
        assert [len(mask["points"]) for mask in saved(path, "masks")] == [3]

        page.set_viewport_size({"width": 1280, "height": 480})
        edit(page, "ground")
        expect(page.get_by_role("button", name="Save")).to_be_in_viewport()
        press(page, "Cancel")
        press(page, "Add line")
        drag(page, (0.1, 0.99), (0.9, 0.99))
        press(page, "Save")
        expect(page.locator("#draft-error")).to_have_text(re.compile("^Not saved. Nothing can cross a line"))


def test_p4_p6_p8_a_drawing_on_a_phone_outlasts_a_swipe_a_rename_and_a_restart(blob_server, tmp_path, browser):
    page, questions = browser.new_page(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True), []
    page.on("dialog", lambda dialog: questions.append(dialog.message) or dialog.dismiss())
    with mjpeg_camera([encoded(pacing(25).transpose(1, 0, 2).copy())]) as (url, _requests):
        path = write_site(tmp_path, blob_server, camera_table("hall", url))
        with watching(path) as (site, _get):
            page.goto(f"{site.url}#camera=hall")
            expect(page.locator("#stage .card")).to_have_css("--aspect", "0.75")
            press(page, "Add zone")
            for corner in (0.1, 0.1), (0.4, 0.1), (0.4, 0.9):
                page.touchscreen.tap(*at(page, *corner))
            drag(page, (0.8, 0.8), (0.8, 0.3))
            expect(page.get_by_role("button", name="Save")).to_be_in_viewport(ratio=1)
            page.locator("#shapes button").first.dispatch_event("click")
            assert questions == ["Discard your changes to zone 1?"]
            write_site(tmp_path, blob_server, camera_table("lobby", url))
            expect(page.locator("#stage h2")).to_have_text("lobby")
        press(page, "Save")
        expect(page.locator("#draft-error")).to_contain_text("Not saved. The watcher does not answer")
        with watching(path, port=int(re.search(r":(\d+)/", site.url)[1])):
            save(page)
    assert len(tomllib.loads(path.read_text())["cameras"][0]["zones"][1]["points"]) == 3
    page.close()


def test_p3_p8_a_preview_and_a_finished_run_say_so_with_the_totals_of_one_pass(blob_server, tmp_path, page):
    walks = write_walks(tmp_path / "walks", 2, fps=50)
    path, figures = write_site(tmp_path, blob_server, walks_table("hall", walks)), page.locator(".tile.lines .figure")
    with watching(path, realtime=True, is_preview=True) as (site, _get):
        page.goto(site.url)
        wait_until(lambda: site.cameras["hall"].health.frames["tracked"] > 200)
        expect(page.locator("#status")).to_contain_text("This is a preview")
        expect(figures).to_have_text(["2 right", "2 left"])
    blob_server.process.send_signal(signal.SIGSTOP)  # Until the page is open.
    try:
        with Watcher(write_site(tmp_path / "run", blob_server, walks_table("hall", walks))) as watcher:
            page.goto(watcher.printed_url)
            expect(page.locator(".tile")).not_to_have_count(0)
            blob_server.process.send_signal(signal.SIGCONT)
            assert watcher.process.wait(PATIENCE_SECONDS) == 0
    finally:
        blob_server.process.send_signal(signal.SIGCONT)
    page.wait_for_event("requestfailed")
    expect(page.locator("#status")).to_contain_text("Finished. These are the totals")
    expect(figures).to_have_text(["2 right", "2 left"])
    expect(page.locator("#problems li")).to_have_count(0)
