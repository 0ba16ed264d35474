import json

import pytest

from tests.support.commands import motserve
from tests.support.footage import blob_boxes, blob_image, encoded, write_video
from tests.support.servers import run_motserve

pytest.importorskip("trackeval", reason="TrackEval is in the eval extra")

from motserve.evaluation import EvaluationError, score

FRAMES = range(1, 21)


def rows(name_at, tail):
    return "".join(f"{frame},{name_at(frame)},{100 + 2 * frame},50,40,100,{tail}\n" for frame in FRAMES)


TRUTH, PERFECT = rows(lambda _: 1, "1,1,1"), rows(lambda _: 7, "0.9,-1,-1,-1")
SWITCHED = rows(lambda frame: 1 if frame <= 10 else 10**12, "0.9")


def write_sequence(folder):
    for name, text in {
        "seqinfo.ini": "[Sequence]\nframeRate=10\nseqLength=20\nimWidth=640\nimHeight=480\n",
        "gt/gt.txt": TRUTH,
        "det/det.txt": rows(lambda _: -1, "0.9"),
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def score_texts(folder, result, truth=TRUTH, benchmark="MOT17"):
    (folder / "truth.txt").write_bytes(truth.encode())
    (folder / "result.txt").write_bytes(result.encode())
    return score({"walk": (folder / "truth.txt", folder / "result.txt")}, benchmark)[1]


def test_known_scores(tmp_path):
    switched = score_texts(tmp_path, SWITCHED)
    assert (switched.hota, switched.mota, switched.idf1) == pytest.approx((100 * 0.5**0.5, 95, 50))
    assert switched.id_switches == 1
    assert score_texts(tmp_path, "").hota == 0


@pytest.mark.parametrize(
    "text",
    [
        PERFECT,
        "\ufeff" + PERFECT.replace("\n", "\r\n\r\n"),
        PERFECT.replace(",", ", "),
        PERFECT.replace(",", "\t"),
        PERFECT.replace(",", ";").replace(".", ","),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert score_texts(tmp_path, text).hota == pytest.approx(100)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PERFECT + "21,7,1\n", "line 21: expected"),
        ("1;7;1,234;5;5;5;1\n", "line 1: expected .* ambiguous"),
        ("0,1,5,5,5,5,1\n", "line 1: frames are whole numbers from 1"),
        (rows(lambda _: -1, "0.9"), "untracked detections"),
        (PERFECT + PERFECT, "same ID more than once"),
    ],
)
def test_a_bad_result_file_is_explained(tmp_path, text, cause):
    with pytest.raises(EvaluationError, match=cause):
        score_texts(tmp_path, text)


@pytest.mark.parametrize("tail", ["1,-1,-1,-1", "1,3,1"], ids=["no classes", "only cars"])
def test_truth_without_pedestrians_needs_mot15s_rules(tmp_path, tail):
    truth = rows(lambda _: 1, tail)
    with pytest.raises(EvaluationError, match="--benchmark MOT15"):
        score_texts(tmp_path, PERFECT, truth)
    assert score_texts(tmp_path, PERFECT, truth, "MOT15").hota == pytest.approx(100)


def test_the_command_scores_what_exists_and_tracks_the_rest(tmp_path):
    for name in ("scored", "tracked"):
        write_sequence(tmp_path / "set" / name)
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "scored.txt").write_text(SWITCHED)
    finished = run_motserve("eval", tmp_path / "set", "--results", tmp_path / "results", "--json")
    assert finished.returncode == 0, finished.stderr
    scores = json.loads(finished.stdout)["sequences"]
    assert (scores["scored"]["id_switches"], scores["tracked"]["id_switches"]) == (1, 0)
    assert scores["tracked"]["mota"] == pytest.approx(95)  # All but the frame before confirmation.
    assert sorted(path.name for path in (tmp_path / "results").iterdir()) == ["scored.txt", "tracked.txt"]

    table = run_motserve("eval", tmp_path / "set" / "scored", "--results", tmp_path / "results").stdout
    assert table.splitlines()[-1].split() == ["Combined", "70.7", "100.0", "50.0", "95.0", "50.0", "1"]


def test_a_folder_without_truth_gets_one_line(tmp_path):
    finished = run_motserve("eval", tmp_path)
    assert (finished.returncode, finished.stderr.count("\n")) == (1, 1)
    assert "gt.txt" in finished.stderr


def test_a_benchmarks_root_is_scored_by_its_train_folder(tmp_path):
    write_sequence(tmp_path / "train" / "walk")
    (tmp_path / "walk.txt").write_text(PERFECT)
    result = motserve("eval", tmp_path, "--results", tmp_path, "--json")
    assert json.loads(result.stdout)["sequences"]["walk"]["hota"] == pytest.approx(100)


def test_only_people_are_scored_unless_tracks_flags_say_otherwise(blob_server, tmp_path, monkeypatch):
    write_sequence(tmp_path)
    write_video(tmp_path / "video.mp4", [blob_image(0) for _ in FRAMES])
    left, top, right, bottom = blob_boxes(0)[0]
    truth = "".join(f"{frame},1,{left},{top},{right - left},{bottom - top},1,1,1\n" for frame in FRAMES)
    (tmp_path / "gt/gt.txt").write_text(truth)

    def mota(*flags):
        result = motserve("eval", tmp_path, "--server", blob_server.address, "--json", *flags)
        return json.loads(result.stdout)["combined"]["mota"]

    assert mota() < 10  # With no class of people, the wide blob is tracked too.
    monkeypatch.setattr("motserve.cli.eval.PEDESTRIAN_CLASS", "tall")
    assert mota() > 90
    assert mota("--classes", "wide") < -90
    assert mota("--high-score", 0.99, "--birth-score", 0.99) == 0


def test_results_are_never_scored_as_if_other_flags_had_made_them(blob_server, tmp_path, monkeypatch):
    def run(*flags):
        return motserve("eval", tmp_path, "--results", tmp_path / "out", "--server", blob_server.address, *flags)

    monkeypatch.setenv("MOTSERVE_CACHE_DIR", str(tmp_path / "cache"))
    write_sequence(tmp_path / "first")
    assert [run("--paper").exit_code, run("--paper").exit_code, run().exit_code] == [0, 0, 0]
    assert "first.txt was tracked with other flags" in run("--association", "motdt").stderr
    write_sequence(tmp_path / "second")
    assert "first.txt was tracked with other flags" in run().stderr
    assert run("--paper").exit_code == 0
    (tmp_path / "out" / "first.txt").write_text(PERFECT)
    assert "the flags for tracking would be ignored" in run("--paper").stderr


@pytest.mark.parametrize(
    ("last", "cause"), [(None, "has only 19 frames"), (b"junk", "1 of the 20 frames"), ("no video", "video.mp4")]
)
def test_a_sequence_that_was_not_tracked_whole_gets_no_score(blob_server, tmp_path, last, cause):
    write_sequence(tmp_path)
    if last == "no video":
        (tmp_path / "video.mp4").write_text(last)
    elif last is None:
        write_video(tmp_path / "video.mp4", [blob_image(0)] * 19)
    else:
        (tmp_path / "img1").mkdir()
        for frame in FRAMES:
            (tmp_path / "img1" / f"{frame}.jpg").write_bytes(last if frame == 20 else encoded(blob_image(0)))
    result = motserve("eval", tmp_path, "--results", tmp_path / "out", "--server", blob_server.address)
    assert (result.exit_code, result.stdout, cause in result.stderr) == (1, "", True)
    assert not list(tmp_path.glob("out/*"))
