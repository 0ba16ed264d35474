"""What each rule is worth, as a Markdown table: `python -m benchmarks.association.ablation`.

Each row turns one rule off. A sequence is tracked with the constants that were fitted without it, and the generated
scenes are variants that no fit has seen. A few ID switches move a set's HOTA by more than most rules do, so each figure
is the mean of three runs, two of them with every constant changed by a few percent.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import typer

from benchmarks.association import quick_hota, scenes
from benchmarks.association.fit import SCENE_VARIANTS, SMALL_STEPS, STEP, Generated, Labelled
from benchmarks.association.replay import rules_with
from benchmarks.association.sets import DEFAULT_DATA, FOLD_FILE, FOLDS, ROWS, fold_of, read_row
from motserve.tracking import ADDITIONS

#: Parts of the additions, each of which a constant of 0 turns off.
TERMS = (
    "random_walk",
    "variance_weight",
    "overlap_weight",
    "vertical_weight",
    "score_change_weight",
    "own_noise_weight",
    "low_score_noise",
    "crowding_noise",
    "outlier_noise",
    "flexibility",
    "occluded_coasting",
)
UNSEEN_SEEDS = range(FOLDS * SCENE_VARIANTS, FOLDS * SCENE_VARIANTS + 10)
NUDGE = 0.4  # of the fit's step


def nudged(constants: Mapping[str, float], direction: int) -> dict[str, float]:
    """Move each constant up or down. The opposite direction moves each the other way."""
    signs = direction * np.random.default_rng(0).choice([-1, 1], len(constants))
    return {
        name: value * np.exp(sign * NUDGE * SMALL_STEPS.get(name, STEP))
        for (name, value), sign in zip(constants.items(), signs, strict=True)
    }


def main(data: Path = DEFAULT_DATA) -> None:
    folds = json.loads(FOLD_FILE.read_text())
    sets = {name: [(Labelled.of(clip), fold_of(clip)) for clip in read_row(name, data)] for name in list(ROWS)[:6]}
    generated = [Generated.of(scenes.varied(make, seed), seed) for make in scenes.SCENES for seed in UNSEEN_SEEDS]

    def measure(change: Mapping[str, float]) -> np.ndarray:
        runs = []
        for direction in (0, 1, -1):
            rules = [rules_with(nudged(constants, direction) | change) for constants in folds]
            runs.append([sum(each.counts(rules[fold]) for each, fold in sequences) for sequences in sets.values()])
        hotas, shipped = quick_hota.hota(np.array(runs)).mean(axis=0), rules_with(change)
        return np.array([*hotas, hotas.mean(), sum(each.is_right(shipped) for each in generated)])

    print(f"| Without | {' | '.join(sets)} | Mean | Scenes right, of {len(generated)} |\n|{'---|' * (len(sets) + 3)}")
    whole = measure({})
    print("| Nothing |", *(f"{value:.1f} |" for value in whole[:-1]), f"{whole[-1]:.0f} |")
    for name in (*ADDITIONS, *TERMS):
        *changes, right = measure({name: 0}) - whole
        print(f"| `{name}` |", *(f"{value:+.1f} |" for value in changes), f"{right:+.0f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
