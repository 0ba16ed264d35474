"""Where each source's results go. No output may overwrite an input, or another output."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from motserve.cli.errors import fail
from motserve_client.sources import Source
from motserve_client.writers import STANDARD_OUTPUT, TEXT_FORMATS, VIDEO_SUFFIXES

NAME_FIELD = "{name}"
MAX_NAME_CHARACTERS = 100
MAX_NAME_BYTES = 200  # File systems count bytes.


class Output(NamedTuple):
    """The arguments of `open_writer`."""

    path: Path
    suffix: str | None = None


def plan_outputs(
    sources: Sequence[Source], output: Path | None, text_format: str | None, render: Path | None
) -> list[list[Output]]:
    """The files of each source. With several sources, each one's name goes into the file names."""
    if text_format and not output:
        fail("--format needs --output")
    if output == STANDARD_OUTPUT and len(sources) > 1:
        fail(f"--output - takes one source, since rows don't name theirs: give a path such as '{NAME_FIELD}.csv'")
    if output != STANDARD_OUTPUT and not text_format:
        _check_suffix("--output", output, TEXT_FORMATS)
    _check_suffix("--render", render, VIDEO_SUFFIXES)
    if output and output == render:
        fail("--output and --render name the same file")
    patterns = [Output(output, text_format and f".{text_format}")] if output else []
    patterns += [Output(render)] if render else []
    plan = [
        [Output(_fill(pattern, name, len(sources) > 1), suffix) for pattern, suffix in patterns]
        for name in _file_names(sources)
    ]
    # By device and inode, which sees through links and through file systems that ignore case.
    inputs = {_identity(path) for source in sources for path in source.inputs if path.exists()}
    for path in (path for outputs in plan for path, _ in outputs if path != STANDARD_OUTPUT):
        if path.exists() and _identity(path) in inputs:
            fail(f"{path} is an input, and would be overwritten")
        if path.is_dir():
            fail(f"{path} is a folder")
    return plan


def check_shows_visibility(outputs: Sequence[Output]) -> None:
    """Fail unless one of a source's outputs has a place for the grids of --visibility."""
    suffixes = {suffix or (".jsonl" if path == STANDARD_OUTPUT else path.suffix.lower()) for path, suffix in outputs}
    if suffixes.isdisjoint({".jsonl", *VIDEO_SUFFIXES}):
        fail("--visibility needs --render, or an --output of JSON Lines")


def _check_suffix(flag: str, path: Path | None, suffixes: Collection[str]) -> None:
    if path and path.suffix.lower() not in suffixes:
        fail(f"{flag} must end in {' or '.join(suffixes)}, not {path.name!r}")


def _file_names(sources: Sequence[Source]) -> list[str]:
    plain = [_plain(source.name.rpartition("://")[2]) for source in sources]
    names = [_shortened(name) or "source" for name in plain]
    if max(Counter(name.casefold() for name in names).values()) > 1:
        return [f"{number}-{name}" for number, name in enumerate(names, start=1)]
    return names


def _plain(name: str) -> str:
    """Letters with their marks, digits, and bytes that are not UTF-8 stay. Anything else becomes a hyphen."""

    def is_kept(character: str) -> bool:
        return character in "_.-" or unicodedata.category(character).startswith(("L", "M", "N", "Cs"))

    return re.sub("/+", "-", "".join(character if is_kept(character) else "/" for character in name)).strip("-.")


def _shortened(name: str) -> str:
    name = name[:MAX_NAME_CHARACTERS]
    while len(os.fsencode(name)) > MAX_NAME_BYTES:
        name = name[:-1]
    return name


def _fill(pattern: Path, name: str, must_differ: bool) -> Path:
    if NAME_FIELD in str(pattern):
        return Path(str(pattern).replace(NAME_FIELD, name))
    return pattern.with_stem(f"{pattern.stem}-{name}") if must_differ else pattern


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
