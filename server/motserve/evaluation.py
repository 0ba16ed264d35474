"""Scores MOTChallenge result files with TrackEval, the benchmark's own code. It needs the `eval` extra."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity
from trackeval.utils import TrackEvalException

from motserve_client import SourceError
from motserve_client.motchallenge import BOX_COLUMNS, read_rows

RESULT_COLUMNS = (*BOX_COLUMNS, "score")
TRUTH_COLUMNS = (*BOX_COLUMNS, "counted", "class")
#: TrackEval makes lists as long as the last frame number.
MAX_FRAME = 1_000_000


class EvaluationError(Exception):
    """A file can't be scored. The message names it and says why."""


@dataclass(frozen=True)
class Scores:
    """The usual figures; all but the last are percentages."""

    hota: float
    detection_accuracy: float
    association_accuracy: float
    mota: float
    idf1: float
    id_switches: int


def score(files: Mapping[str, tuple[Path, Path]], benchmark: str = "MOT17") -> tuple[dict[str, Scores], Scores]:
    """Return the scores of each sequence, and of all together.

    Args:
        files: For each sequence's name, its ground truth and its result.
        benchmark: Whose rules apply. Those of MOT16, MOT17 and MOT20 forgive boxes on distractors, such as
            reflections; MOT15 has no classes.
    """
    metrics = HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})
    results: list[dict[str, Any]] = [{} for _ in metrics]
    labelled = counted = 0
    for name, (truth, result) in files.items():
        try:
            truth_rows = _read_rows(truth, TRUTH_COLUMNS)
            data = _load(truth_rows, _read_rows(result, RESULT_COLUMNS), benchmark)
        except SourceError as error:
            raise EvaluationError(str(error)) from None
        except TrackEvalException as error:
            raise EvaluationError(f"cannot score {result} against {truth}: {error}") from None
        labelled, counted = labelled + len(truth_rows), counted + data["num_gt_dets"]
        for metric, by_sequence in zip(metrics, results, strict=True):
            by_sequence[name] = metric.eval_sequence(data)
    if labelled and not counted:
        raise EvaluationError(
            "no row of the ground truth counts: it needs a 1 in its seventh column, and the pedestrians' class, 1,"
            " in its eighth. To score every class, give --benchmark MOT15"
        )
    combined = (metric.combine_sequences(by_sequence) for metric, by_sequence in zip(metrics, results, strict=True))
    return {name: _summarise(*(by_sequence[name] for by_sequence in results)) for name in files}, _summarise(*combined)


def _summarise(hota: dict[str, Any], clear: dict[str, Any], identity: dict[str, Any]) -> Scores:
    shares = hota["HOTA"].mean(), hota["DetA"].mean(), hota["AssA"].mean(), clear["MOTA"], identity["IDF1"]
    hota_score, detection, association, mota, idf1 = (100 * float(share) for share in shares)
    return Scores(hota_score, detection, association, mota, idf1, int(clear["IDSW"]))


def _read_rows(path: Path, columns: tuple[str, ...]) -> list[list[float]]:
    """Return a file's rows, checked here because TrackEval's own reader can't say which line is at fault."""
    rows = []
    dense_ids: dict[float, int] = {}  # TrackEval makes an array as long as the largest ID.
    for number, row in read_rows(path, columns):
        if not (row[0].is_integer() and 1 <= row[0] <= MAX_FRAME):
            raise EvaluationError(f"{path}, line {number}: frames are whole numbers from 1 to {MAX_FRAME}")
        if row[1] < 0:
            raise EvaluationError(f"{path}, line {number}: the ID is negative, as in a file of untracked detections")
        row[1] = dense_ids.setdefault(row[1], len(dense_ids))
        rows.append(row[: len(columns)])
    return rows


def _load(truth: list[list[float]], result: list[list[float]], benchmark: str) -> dict[str, Any]:
    """Return one sequence as TrackEval's metrics take it. Its loader reads only files, so the rows go through two."""
    if benchmark != "MOT15" and any(row[-1] < 1 for row in truth):
        raise TrackEvalException("the ground truth has no classes, so score it with --benchmark MOT15")
    with TemporaryDirectory() as folder:
        for name, rows in (("truth", truth), ("sequence", result)):
            Path(folder, f"{name}.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        dataset = MotChallenge2DBox(
            {
                "BENCHMARK": benchmark,
                "SEQ_INFO": {"sequence": int(max((row[0] for row in truth + result), default=1))},
                "GT_FOLDER": folder,
                "GT_LOC_FORMAT": "{gt_folder}/truth.txt",
                "TRACKERS_FOLDER": folder,
                "TRACKERS_TO_EVAL": [""],
                "TRACKER_SUB_FOLDER": "",
                "SKIP_SPLIT_FOL": True,
                "PRINT_CONFIG": False,
            }
        )
        return dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("", "sequence"), "pedestrian")
