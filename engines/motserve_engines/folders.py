"""Finding a model's folder, and reading its files."""

from pathlib import Path

from motserve_engines.errors import ModelError
from motserve_engines.manifest import MANIFEST_FILE

PRESETS = Path(__file__).parent / "weights"
RANGES_FILE = "ranges.json"


def preset_names() -> list[str]:
    """The models that ship in the package."""
    return sorted(path.parent.name for path in PRESETS.glob(f"*/{MANIFEST_FILE}"))


def find_folder(model: str | Path) -> Path:
    """Return the folder of a preset's name or of a path. Write ./NAME for a folder that is named as a preset."""
    if model in preset_names():
        return PRESETS / model
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{path} is a file, and a model is a folder: `motserve export` makes one")
    raise ModelError(f"no model {str(model)!r}: give a folder, or one of {', '.join(preset_names())}")


def read_file(path: Path) -> bytes:
    """Return a file of a model, or raise ModelError."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
