"""The examples of docs/sites.md."""

import json
import re

from motserve_client.watcher.config.site_file import parse_site
from motserve_client.watcher.state.store import FIELDS
from tests.support.pages import examples


def test_the_python_example_prints_what_it_says(blob_server, capsys):
    (code,) = examples("sites.md")
    exec(code.replace("localhost:50051", blob_server.address), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (\d.*)", code, re.MULTILINE)


def test_the_site_and_its_event_are_as_the_watcher_has_them(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR_PASSWORD", "secret")
    door, video, page = examples("sites.md", "toml")
    assert parse_site(video, tmp_path / "site.toml").cameras[0].source == str(tmp_path / "clip.mp4")
    site = parse_site(door + page, tmp_path / "site.toml")
    (event,) = map(json.loads, examples("sites.md", "json"))
    assert (event["camera"], event["name"]) == (site.cameras[0].name, site.cameras[0].lines[0].name)
    assert tuple(event) == FIELDS[:-1]
