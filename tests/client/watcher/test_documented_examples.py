"""The examples of docs/sites.md."""

import csv
import json
import re
import shlex
import time
from contextlib import closing

import numpy as np
import yaml
from jinja2 import Template

from motserve_client.watcher.cameras.tally import Tally
from motserve_client.watcher.config.site_file import parse_site
from motserve_client.watcher.config.values import topic_of
from motserve_client.watcher.state.store import FIELDS, Store
from tests.client.analytics.test_counter import events_of
from tests.client.watcher.test_history import walk_past
from tests.support.commands import motserve
from tests.support.footage import write_video
from tests.support.pages import examples


def test_the_python_example_prints_what_it_says(blob_server, capsys):
    (code,) = examples("sites.md")
    exec(code.replace("localhost:50051", blob_server.address), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (\d.*)", code, re.MULTILINE)


def test_the_doors_site_and_its_event_are_as_the_watcher_has_them(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR_PASSWORD", "secret")
    door, *_, page = examples("sites.md", "toml")
    site = parse_site(door + page, tmp_path / "site.toml")
    (event,) = map(json.loads, examples("sites.md", "json"))
    assert (event["camera"], event["name"]) == (site.cameras[0].name, site.cameras[0].lines[0].name)
    assert tuple(event) == FIELDS[: FIELDS.index("dwell_seconds")]


def test_a_report_needs_none_of_the_watchers_passwords(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    door, _, gate, _ = examples("sites.md", "toml")
    for text in door, gate:
        (tmp_path / "site.toml").write_text(text)
        with monkeypatch.context() as patch, closing(Store(tmp_path / "state", 2**20)) as store:
            patch.setenv("DOOR_PASSWORD", "secret")
            patch.setenv("MQTT_PASSWORD", "secret")
            tally = Tally(parse_site(text, tmp_path / "site.toml").cameras[0], store)
            walk_past(tally, time.time() - 60, 1)
            tally.save()
        assert motserve(*shlex.split(examples("sites.md", "sh")[0].splitlines()[1])[1:]).exit_code == 0
        assert f",{tally.settings.name}," in (tmp_path / "days.csv").read_text()


def test_the_traffic_study_runs_as_written(blob_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = np.zeros((60, 240, 320, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame[20 + 3 * index : 50 + 3 * index, 140:180] = 255
    write_video(tmp_path / "clip.mp4", list(frames))
    (tmp_path / "site.toml").write_text(f'server = "{blob_server.address}"\n{examples("sites.md", "toml")[1]}')
    _preview, count, report = (shlex.split(line, comments=True) for line in examples("sites.md", "sh")[1].splitlines())
    assert motserve(*count[1:], "--port", 0).exit_code == motserve(*report[1:]).exit_code == 0
    *_, row = csv.DictReader((tmp_path / "study.csv").read_text().splitlines())
    assert (row["start"], row["name"], row["count"]) == ("2026-10-25T07:00:00+01:00", "southbound", "1")
    assert float(row["mean_speed_kmh"]) > 0


def test_the_alert_is_one_that_the_automation_listens_for(tmp_path, monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", "secret")
    site = parse_site(examples("sites.md", "toml")[2], tmp_path / "site.toml")
    automation = yaml.safe_load(*examples("sites.md", "yaml"))
    (trigger,), (action,) = automation["triggers"], automation["actions"]
    events = map(vars, events_of(site.cameras[0].layout(), 310 * [(700, 700)]))
    (stay,) = (
        one for one in events if Template(trigger["value_template"]).render(value_json=one) == trigger["payload"]
    )
    message = Template(action["data"]["message"]).render(trigger={"payload_json": stay})
    assert (trigger["topic"], message) == (topic_of(site.output.mqtt), "A person is waiting in porch.")
