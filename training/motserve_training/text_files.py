"""Reading the text files that users write: labels and recipes."""

from pathlib import Path

from motserve_training.errors import TrainingError


def read_text(file: Path) -> str:
    """The text of a UTF-8 file, less any byte-order mark."""
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise TrainingError(f"{file} is not UTF-8 text: save it as UTF-8") from error
