"""The committed training configurations, and reading one."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from motserve_training.config import TrainingConfig
from motserve_training.data.folders import read_classes
from motserve_training.errors import TrainingError, first_problem

RECIPES = Path(__file__).parent


def read_recipe(
    recipe: str, data: Path, classes: list[str] | None = None, steps: int | None = None, start_from: str | None = None
) -> TrainingConfig:
    """A committed recipe by its name, or a TOML file, with the overrides that are given.

    Where nothing names the classes, they are those that the first set of photos labels.
    """
    path = RECIPES / f"{recipe}.toml" if recipe in _names() else Path(recipe)
    if not path.is_file():
        raise TrainingError(f"{recipe} is neither a file nor one of the recipes: {', '.join(_names())}")
    try:
        config = TrainingConfig.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        table: dict[str, Any] = config.model_dump()
        if not classes and "classes" not in config.network.model_fields_set:
            classes = list(read_classes(data / config.photos[0].path))
            if not classes:
                raise TrainingError(f"{data / config.photos[0].path} has no labelled box")
        table["network"]["classes"] = classes or config.network.classes
        table["schedule"]["steps"] = steps or config.schedule.steps
        table["start_from"] = start_from or config.start_from
        return TrainingConfig.model_validate(table)
    except ValidationError as error:
        raise TrainingError(f"{path}: {first_problem(error)}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TrainingError(f"{path} is not TOML: {error}") from error


def _names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))
