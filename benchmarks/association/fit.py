"""Fits `motserve.tracking.constants`, with cross-validation by sequence: `python -m benchmarks.association.fit`.

Each of three folds runs an evolution strategy from its own values in folds.json, on two thirds of each set's sequences
and on generated scenes of its own. `accuracy --cross-validated` then scores every sequence with the fold that did not
see it. The constants that ship are the folds' geometric mean, or the first small variation of it under which no score
of scores.json falls.
"""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from benchmarks.association import quick_hota, scenes
from benchmarks.association.accuracy import RATCHET_ROWS, SCORE_FILE, TOLERANCE
from benchmarks.association.replay import Recording, replay, rules_with
from benchmarks.association.sets import DEFAULT_DATA, FOLD_FILE, FOLDS, Clip, evaluate, fold_of, ours, read_row
from motserve.tracking.constants import Constants
from motserve.tracking.settings import Rules

#: The objective's terms: rows of the table, of which each trial draws one, and their weight. Small sets weigh less.
TERMS = (
    (("mot17", "mot17 whole seconds", "mot17 bursty", "mot17 scores^0.4"), 1.0),
    (("mot17 thinned",), 1.0),
    (("mot20",), 0.4),
    (("dancetrack",), 1.0),
    (("kitti-cars", "kitti-cars in bursts"), 1.5),
    (("yolo11n",), 1.0),
)
SCENE_WEIGHT = 4.0  # the HOTA that it is worth to get all scenes right, against none
SCENE_VARIANTS = 5
SCORED_FPS = 8  # Neighbouring frames say much the same, so a faster sequence is scored on fewer.
#: A trial multiplies or divides each constant by the exponential of its step.
STEP = 0.2
SMALL_STEPS = {"even_slope": 0.06, "usual_innovation": 0.08, "instant_trust": 0.1}
#: It acts only in MOTDT, which the fit does not run. It is the best of 5, 9 and 12 on the real sets.
HELD = {"firm_match_score"}
VARIATIONS = 3000
QUICK_ERROR = 0.2  # by which `quick_hota` may fall short of TrackEval


class Labelled(NamedTuple):
    """A real sequence."""

    recording: Recording
    truth: np.ndarray
    stride: int

    @classmethod
    def of(cls, clip: Clip, every_frame: bool = False) -> "Labelled":
        """Prepare a clip."""
        truth, stride = quick_hota.prepare_truth(clip.truth), 1 if every_frame else max(int(clip.fps // SCORED_FPS), 1)
        return cls(Recording.of(clip.frames), truth[truth[:, 0] % stride == 0], stride)

    def counts(self, rules: Rules) -> np.ndarray:
        """Track it, and return what HOTA is made of."""
        result = replay(self.recording, rules)
        return self.stride * quick_hota.counts(self.truth, result[result[:, 0] % self.stride == 0])


class Generated(NamedTuple):
    """A generated scene. Every other one is tracked without its frame size."""

    recording: Recording
    frames: list[scenes.Frame]
    size: tuple[int, int]

    @classmethod
    def of(cls, scene: scenes.Scene, seed: int) -> "Generated":
        """Detect a scene."""
        frames = scene.detect(seed)
        recording = Recording.of([(f.boxes, f.scores, f.time) for f in frames], [f.class_ids for f in frames])
        return cls(recording, frames, scene.size if seed % 2 else (0, 0))

    def is_right(self, rules: Rules) -> bool:
        """Track it, and judge that."""
        result = replay(self.recording, rules, self.size)
        return scenes.judge(self.frames, result[:, 5].astype(int), result[:, 6].astype(int))


def objective(constants: Mapping[str, float], sets: Sequence[list[Labelled]], generated: list[Generated]) -> float:
    """Return the weighted mean HOTA of one set for each of `TERMS`, plus the scenes' reward."""
    rules = rules_with(constants)
    terms = [
        (quick_hota.hota(sum(each.counts(rules) for each in sequences)), weight)
        for sequences, (_, weight) in zip(sets, TERMS, strict=True)
        if sequences
    ]
    scores, weights = zip(*terms, strict=True)
    return np.average(scores, weights=weights) + SCENE_WEIGHT * np.mean([each.is_right(rules) for each in generated])


def fit_fold(fold: int, rows: Mapping[str, list[Clip]], generations: int, trials: int, rate: float) -> dict[str, float]:
    """Return the constants fitted without one fold. Each trial compares a random step with its opposite."""
    random, names = np.random.default_rng(fold), [name for name in Constants.columns() if name not in HELD]
    sets = {name: [Labelled.of(clip) for clip in clips if fold_of(clip) != fold] for name, clips in rows.items()}
    seeds = range(fold * SCENE_VARIANTS, (fold + 1) * SCENE_VARIANTS)
    generated = [Generated.of(scenes.varied(make, seed), seed) for make in scenes.SCENES for seed in seeds]
    # The shipped values have seen this fold's sequences, so only a constant that is new starts from there.
    start = json.loads(FOLD_FILE.read_text())[fold]
    logs = np.log([start.get(name, Constants.columns()[name].default) for name in names])
    steps = np.array([SMALL_STEPS.get(name, STEP) for name in names])
    for generation in range(generations):
        moves, values = steps * random.choice([-1, 1], (trials, len(names))), np.empty((trials, 2))
        for trial, move in enumerate(moves):
            drawn = [sets[random.choice(choices)] for choices, _ in TERMS]
            for side, candidate in enumerate((logs + move, logs - move)):
                values[trial, side] = objective(dict(zip(names, np.exp(candidate), strict=True)), drawn, generated)
        gains = values[:, 0] - values[:, 1]
        logs += rate * gains @ moves / trials / np.sqrt(np.mean(gains**2))
        print(f"fold {fold}, generation {generation}: {values.mean():.2f}", flush=True)
    return {name: float(f"{value:.3g}") for name, value in zip(names, np.exp(logs), strict=True)}


def without_regression(constants: Mapping[str, float], data: Path) -> dict[str, float]:
    """Return these constants, or the first small variation of them that keeps every score of the tests' ratchet."""
    recorded, random = json.loads(SCORE_FILE.read_text()), np.random.default_rng(0)
    rows = {name: read_row(name, data) for name in RATCHET_ROWS}
    sets = {name: [Labelled.of(clip, every_frame=True) for clip in clips] for name, clips in rows.items()}
    for trial in range(VARIATIONS):
        steps = [bool(trial) * (name not in HELD) * SMALL_STEPS.get(name, STEP) / 3 for name in constants]
        values = np.exp(random.normal(0, steps)) * list(constants.values())
        varied = {name: float(f"{value:.3g}") for name, value in zip(constants, values, strict=True)}
        rules = rules_with(varied)
        quick = ((name, quick_hota.hota(sum(each.counts(rules) for each in sets[name]))) for name in rows)
        if all(hota >= recorded["adaptive"][name] - QUICK_ERROR for name, hota in quick) and all(
            evaluate(clips, ours(association, folds=[varied] * FOLDS))[1].hota >= scores[name] - TOLERANCE
            for name, clips in rows.items()
            for association, scores in recorded.items()
        ):
            return varied
    raise SystemExit(f"none of {VARIATIONS} variations keeps the scores of {SCORE_FILE.name}")


def write_constants(constants: Mapping[str, float]) -> None:
    """Put new values into the source of `Constants`."""
    path = Path(inspect.getfile(Constants))
    source = path.read_text(encoding="utf-8")
    for name, value in constants.items():
        source = re.sub(rf"(?<= {name}: float = fitted\()[^)]+", str(value), source)
    path.write_text(source, encoding="utf-8")


def main(
    data: Path = DEFAULT_DATA,
    generations: int = 7,
    trials: Annotated[int, typer.Option(help="In each generation.")] = 14,
    rate: Annotated[float, typer.Option(help="How far a generation moves the constants.")] = 0.8,
    write: Annotated[bool, typer.Option(help="Rewrite constants.py and folds.json.")] = False,
) -> None:
    rows = {name: read_row(name, data) for choices, _ in TERMS for name in choices}
    folds = [fit_fold(fold, rows, generations, trials, rate) for fold in range(FOLDS)]
    mean = {name: float(f"{np.exp(np.log([fold[name] for fold in folds]).mean()):.3g}") for name in folds[0]}
    if write:
        FOLD_FILE.write_text(json.dumps(folds, indent=2) + "\n")
    print(json.dumps(shipped := without_regression(mean, data), indent=2))
    if write:
        write_constants(shipped)


if __name__ == "__main__":
    typer.run(main)
