"""The committed training configurations, and reading one."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from motserve_engines.errors import first_problem
from motserve_training.checkpoints import AnyConfig, parse_config
from motserve_training.config import TrainingConfig
from motserve_training.data.folders import read_classes
from motserve_training.errors import TrainingError
from motserve_training.text_files import read_text

RECIPES = Path(__file__).parent


def read_recipe(
    recipe: str, data: Path, classes: list[str] | None = None, steps: int | None = None, start_from: str | None = None
) -> AnyConfig:
    """A committed recipe by its name, or a TOML file, with the overrides that are given.

    Where nothing names the classes, they are those that the first set of photos labels.
    """
    path = RECIPES / f"{recipe}.toml" if recipe in _names() else Path(recipe)
    if not path.is_file():
        raise TrainingError(f"{recipe} is neither a file nor one of the recipes: {', '.join(_names())}")
    try:
        config = parse_config(_read_table(path))
        table: dict[str, Any] = config.model_dump()
        if isinstance(config, TrainingConfig):
            stated = config.network.model_dump(exclude_unset=True)
            table["network"] = stated | {"classes": classes or _default_classes(config, data)}
        elif classes:
            raise TrainingError("Fine-Match has no classes: episodes.left_out_classes keeps some out of its training")
        table["schedule"]["steps"] = steps or config.schedule.steps
        table["start_from"] = start_from or config.start_from
        return parse_config(table)
    except ValidationError as error:
        raise TrainingError(f"{path}: {first_problem(error)}") from error
    except tomllib.TOMLDecodeError as error:
        raise TrainingError(f"{path} is not TOML: {error}") from error


def _read_table(path: Path) -> dict[str, Any]:
    """A file's keys, over those of the committed recipe that it `extends`. Tables are merged, and lists replaced."""
    table = tomllib.loads(read_text(path))
    if (name := table.pop("extends", None)) is None:
        return table
    if name not in _names():
        raise TrainingError(f"{path} extends {name!r}, which is not one of the recipes: {', '.join(_names())}")
    base = _read_table(RECIPES / f"{name}.toml")
    shared = (key for key in table if isinstance(table[key], dict) and isinstance(base.get(key), dict))
    return base | table | {key: base[key] | table[key] for key in shared}


def _default_classes(config: TrainingConfig, data: Path) -> tuple[str, ...]:
    if "classes" in config.network.model_fields_set:
        return config.network.classes
    if classes := read_classes(data / config.photos[0].path):
        return classes
    raise TrainingError(f"{data / config.photos[0].path} has no labelled box")


def _names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))
