"""Reading and editing a site's file."""

import tomllib

import pytest

from motserve_client.watcher import SiteError
from motserve_client.watcher.config.editing import Edit, apply_edit
from motserve_client.watcher.config.site_file import parse_site, read_text

CAMERA = '[[cameras]]\nname = "door"\nsource = "rtsp://viewer:hunter2@door/1"\n'
WEBCAM = '[[cameras]]\nname = "desk"\nsource = 0\n'
RECORDING = '[[cameras]]\nname = "road"\nsource = "road.mp4"\ndetections = "det.csv"\n'
LINE = '[[cameras.lines]]\nname = "way"\n'
POINTS = [[0.1, 0.2], [0.9, 0.2], [0.5, 0.8]]
COMMENTED = """\
# The shop.
[[cameras]]
name = "door"  # By the street.
source = "rtsp://viewer:${PASSWORD}@door/1"

# Customers.
[[cameras.lines]]
name = "way"
points = [[0, 0.7], [1, 0.7]]  # Measured.

# The back room.
[[cameras]]
name = "store"
source = "store.mp4"

# Where events go.
[output]
events = "-"
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "p@ss/w#rd")
    (tmp_path / "site.toml").write_text(COMMENTED)
    return tmp_path / "site.toml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cameras: this is missing"),
        ("[[cameras]\n", "is not valid TOML.*line 1"),
        (CAMERA.replace("source", "sorce"), r"cameras\['door'\].sorce: there is no such key; did you mean source"),
        (CAMERA.replace("[[cameras]]", "[cameras]"), r"cameras: must be a list.*\[\[double"),
        (CAMERA + 'state = "x"', r"cameras\['door'\].state: there is no such key here"),
        (CAMERA * 2, "two cameras have the name 'door'"),
        (CAMERA.replace('"door"', '"a\\nb"'), r"cameras\['a\\nb'\].name: must be one line"),
        (CAMERA.replace("hunter2", "${UNSET_HERE}"), "source: the environment variable UNSET_HERE is not set"),
        (CAMERA + 'classes = "person"', "classes: must be a list"),
        (CAMERA + LINE, r"lines\['way'\].points: this is missing"),
        (CAMERA + LINE + "points = [[0, 500], [640, 500]]", r"lines\['way'\]: points: .* from 0 to 1"),
        (CAMERA + LINE + "points = [[0, 0], [0, 0]]", "points: a line needs at least 2 different"),
        (CAMERA + LINE + "points = [[0, nan], [1, 1]]", r"points\[0\]\[1\]: .*finite"),
        (CAMERA + LINE + 'points = [[0, 0], [1, 1]]\ndirections = ["up", "up"]', "directions: .*differ"),
        (CAMERA + "[[cameras.masks]]\npoints = [[0, 0], [1, 1], [1, 0], [0, 1]]", r"masks\[0\]: points: .*cross"),
        (CAMERA + '[output]\nevents = "events.txt"', "output.events: must end in .jsonl or .csv"),
        (CAMERA + '[output]\nmqtt = "mqtt://me:hunter2/@broker"', "output.mqtt: must be a URL"),
        (CAMERA + '[output]\nmqtt = "mqtt://broker/#"', "output.mqtt: a topic cannot"),
        (CAMERA + '[page]\nhost = "0.0.0.0"\ninsecure = true', "page: .* needs token_file"),
        (CAMERA + '[page]\nhost = "0.0.0.0"\ntoken_file = "token"', "page: .* tls_certificate"),
        (CAMERA.replace("://", ":/"), r"cameras\['door'\].source: "),
        (CAMERA.replace("rtsp://", ""), r"cameras\['door'\].source: "),
        (CAMERA + "fps = 10", "a live camera, which keeps its own rate"),
        (WEBCAM + "fps = 10", "a live camera, which keeps its own rate"),
        (WEBCAM + 'detections = "det.txt"', "a detection file cannot describe"),
        (CAMERA + "classes = []", "classes: an empty list"),
        (CAMERA + "detect_every = true", "detect_every: must be a number"),
        (f'{CAMERA}classes = ["car"]\n{LINE}points = {POINTS}\nclasses = ["bus"]', "'bus' is not among the camera's"),
        (f'{RECORDING}{LINE}points = {POINTS}\nclasses = ["person"]', "a detection file's classes are numbers"),
        (RECORDING + '[output]\nevents = "det.csv"', "output.events: it is a camera's detections"),
        ('token_file = "token"\n' + CAMERA, "token_file is for reaching a server"),
        ("tls = true\n" + CAMERA, "tls is for reaching a server"),
        ('server = "me:hunter2@tracker:1"\n' + CAMERA, "server: must be HOST:PORT"),
        (CAMERA + '[output]\nevents = "{camera}.csv"', "only {date} is filled in"),
        (CAMERA + '[output]\nevents = "https://me:hunter2@host/a.csv"', "must be a path on this machine"),
        (CAMERA + '[output]\nmqtt = "mqtt://broker/a%2Bb"', "output.mqtt: a topic cannot"),
        (CAMERA + '[output]\nmqtt = "mqtt://broker/a?retain=1"', "takes no options"),
        (CAMERA + '[output]\nmqtt = "mqtt://:hunter2@broker/a"', "a password needs a user"),
        (CAMERA + '[output]\nwebhook = "https://host/hunter2#unverified"', "nothing after a # is sent"),
        ('timezone = "Berlin"\n' + CAMERA, "timezone: must be the name of a time zone"),
        ('timezone = "../x"\n' + CAMERA, "timezone: must be the name of a time zone"),
        (CAMERA + "started_at = 2026-10-25T02:30:00", "started_at is for a recording"),
        (RECORDING + "started_at = 2026-10-25", "started_at: must be a date with a time"),
        (CAMERA + 'movements = [{name = "m", from = "a", to = "b"}]', "'m' goes by 'a', which is no line or zone"),
        (CAMERA + 'movements = [{name = "m", form = "a", to = "b"}]', "did you mean from"),
        (CAMERA + f"ground = {{points = {POINTS}, metres = {POINTS}}}", "ground: the ground needs at least 4"),
        (CAMERA + f'zones = [{{name = "z", points = {POINTS}, alert_picture = true}}]', "needs alert_after_seconds"),
        (CAMERA + "[output]\nhome_assistant = true", "home_assistant needs mqtt"),
    ],
)
def test_an_error_names_the_key_and_no_password(text, message, path):
    with pytest.raises(SiteError, match=message) as raised:
        parse_site(text, path)
    assert "hunter2" not in str(raised.value)


def test_variables_are_escaped_in_a_login_and_paths_start_at_the_file(path):
    path.write_bytes(COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"))
    site = parse_site(read_text(path), path)
    sources = ["rtsp://viewer:p%40ss%2Fw%23rd@door/1", str(path.with_name("store.mp4"))]
    assert [camera.source for camera in site.cameras] == sources
    assert site.state == path.with_name("state")
    assert "p%40ss" not in repr(site)


def test_a_folder_beside_the_file_may_be_named_like_a_camera(path):
    (path.parent / "7").mkdir()
    cameras = [parse_site(WEBCAM.replace("0", source), path).cameras[0] for source in ("7", '"7"', '"8"')]
    assert [camera.is_live for camera in cameras] == [True, False, True]


@pytest.mark.parametrize(
    ("camera", "kind", "before"),
    [("door", "lines", "\n# The back"), ("door", "zones", "\n# The back"), ("store", "masks", "\n# Where")],
)
def test_a_shape_is_added_under_its_camera_and_deleted_without_a_trace(path, camera, kind, before):
    path.chmod(0o600)
    shape = {"camera": camera, "kind": kind, "name": 'a "${PASSWORD}"'}
    apply_edit(path, Edit(action="add", points=POINTS, **shape))
    table = f'\n[[cameras.{kind}]]\nname = "a \\"${{PASSWORD}}\\""\npoints = {POINTS}\n'
    assert path.read_text() == COMMENTED.replace(before, table + before)
    apply_edit(path, Edit(action="delete", old_points=POINTS, **shape))
    assert path.read_text() == COMMENTED
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_moving_keeps_comments_and_line_ends_and_deleting_keeps_comments(path):
    path.write_bytes(COMMENTED.replace("\n", "\r\n").encode())
    way = {"camera": "door", "kind": "lines", "name": "way"}
    apply_edit(path, Edit(action="move", points=POINTS, old_points=[[0, 0.7], [1, 0.7]], **way))
    assert read_text(path) == COMMENTED.replace("[[0, 0.7], [1, 0.7]]", str(POINTS)).replace("\n", "\r\n")
    apply_edit(path, Edit(action="delete", old_points=POINTS, **way))
    assert "# The back room.\n[[cameras]]" in path.read_text()
    assert "lines" not in path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        CAMERA.strip(),
        CAMERA + "lines = []\n",
        CAMERA + 'lines = [{name = "old", points = [[0, 0], [1, 1]]}]\n',
        'cameras = [{name = "door", source = "0"}]\n',
        CAMERA + '[output]\nevents = "-"\n' + CAMERA.replace('"door"', '"yard"'),
        CAMERA + '[output]\nevents = "-"\n' + LINE + "points = [[0, 0], [1, 1]]\n",
        CAMERA
        + (LINE + "points = [[0, 0], [1, 1]]\n[[cameras.masks]]\n" + f"points = {POINTS}\n")
        + LINE.replace("way", "b")
        + "points = [[0, 0], [1, 1]]\n",
    ],
)
def test_any_layout_of_the_file_takes_a_shape(path, text):
    path.write_text(text)
    expected = tomllib.loads(text)
    expected["cameras"][0].setdefault("lines", []).append({"name": "new", "points": POINTS})
    apply_edit(path, Edit(action="add", camera="door", kind="lines", name="new", points=POINTS))
    assert tomllib.loads(path.read_text()) == expected
    apply_edit(path, Edit(action="delete", camera="door", kind="lines", name="new", old_points=POINTS))
    assert parse_site(path.read_text(), path) == parse_site(text, path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "way"}, "two lines have the name"),
        ({"points": [[0, 0], [2, 2]]}, "from 0 to 1"),
        ({"camera": "yard"}, "has no camera"),
        ({"action": "delete", "name": "way", "old_points": POINTS}, "has been changed"),
    ],
)
def test_a_bad_or_stale_edit_leaves_the_file_alone(path, change, message):
    edit = {"action": "add", "camera": "door", "kind": "lines", "name": "new", "points": POINTS}
    with pytest.raises(SiteError, match=message):
        apply_edit(path, Edit(**edit | change))
    assert path.read_text() == COMMENTED


CORNERS = [[0.1, 0.9], [0.9, 0.9], [0.6, 0.2], [0.4, 0.2]]
METRES = [[0, 0], [10, 0], [10, 100], [0, 100]]


@pytest.mark.parametrize(
    "text",
    [
        COMMENTED,
        'cameras = [{name = "door", source = "0"}]\n',
        f"{CAMERA}ground.points = {CORNERS}\nground.metres = {METRES}\n",
        f"{CAMERA}ground = {{points = {CORNERS}, metres = {METRES}}}\n",
    ],
)
def test_the_ground_is_set_moved_and_deleted_in_any_layout(path, text):
    path.write_text(text)
    ground, moved = {"camera": "door", "kind": "ground", "name": "ground"}, [[0.2, 0.9], *CORNERS[1:]]
    if "ground" not in text:
        apply_edit(path, Edit(action="add", points=CORNERS, metres=METRES, **ground))
    apply_edit(path, Edit(action="add", camera="door", kind="masks", name="m", points=POINTS))
    apply_edit(path, Edit(action="move", points=moved, old_points=CORNERS, metres=METRES, **ground))
    assert tomllib.loads(path.read_text())["cameras"][0]["ground"] == {"points": moved, "metres": METRES}
    apply_edit(path, Edit(action="delete", old_points=moved, **ground))
    assert "ground" not in path.read_text() and path.read_text().count("#") == text.count("#")


def test_an_alert_comes_and_goes_and_a_movement_keeps_its_shapes(path):
    zone = {"camera": "door", "kind": "zones", "name": "z", "points": POINTS}
    apply_edit(path, Edit(action="add", **zone))
    before = path.read_text()
    apply_edit(path, Edit(action="move", old_points=POINTS, alert_after_seconds=5, **zone))
    assert "alert_after_seconds = 5.0\n\n# The back room." in path.read_text()
    apply_edit(path, Edit(action="move", old_points=POINTS, alert_after_seconds=None, **zone))
    assert path.read_text() == before
    apply_edit(path, Edit(action="add", camera="door", kind="movements", name="m", ends=("way", "z")))
    with pytest.raises(SiteError, match="the movement 'm' needs 'z'"):
        apply_edit(path, Edit(action="delete", old_points=POINTS, **zone))
