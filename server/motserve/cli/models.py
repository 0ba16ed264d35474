"""From what `--model` names to what a server loads. Someone else's detector is exported into the cache, once."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import typer
from filelock import FileLock

from motserve.app.settings import NO_MODEL
from motserve.cli.errors import describe, fail, failing_on
from motserve_engines.cache import FOLDER_VARIABLE, Cache, digest
from motserve_engines.folders import preset_names
from motserve_engines.manifest import MANIFEST_FILE
from motserve_engines.third_party import names

EXPORTS_FOLDER = "models"
LONGEST_LABEL = 60


def servable_model(model: str | None, int8: Path | None, cache_dir: Path | None = None) -> str | None:
    """A preset, a model folder or "none", or else the command fails. None stays None, for the server's default."""
    export = pending_export(model, int8, cache_dir)
    return export() if export else model


def pending_export(model: str | None, int8: Path | None, cache_dir: Path | None = None) -> Callable[[], str] | None:
    """What gives the folder of a model that can't be served as it is, which may be slow. A wrong name fails at once."""
    if model is None or model in (NO_MODEL, *preset_names()):
        if int8:
            fail("--int8 is for a detector of your own, given as --model")
        return None
    with failing_on(OSError):
        if (origin := _origin_of(model, int8)) is None:
            return None
        footage = _stamp(int8.rglob("*") if int8.is_dir() else [int8]) if int8 else ""
    return partial(_exported, *origin, footage, int8, Cache(cache_dir))


def _origin_of(model: str, int8: Path | None) -> tuple[str, str] | None:
    """What to export, and a text that changes when it does. None for a model folder that needs no export."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111, since Path's own raises on an unknown user.
    if hub_name := names.hub_name(model):
        return names.HUB_PREFIX + hub_name, hub_name
    has_manifest = (path / MANIFEST_FILE).exists()
    if has_manifest and not int8:
        return None
    if has_manifest or names.is_transformers_folder(path):
        return str(path.absolute()), _stamp(path.iterdir())
    if not names.is_onnx(path):
        fail(names.conversion_advice(path) or _why_not(model, path))
    return str(path.absolute()), digest(path.read_bytes())


def _why_not(model: str, path: Path) -> str:
    if path.exists() and names.is_run(path):
        return f"{path} is a training run: `motserve export {shlex.quote(str(path))} --output my-model` makes its model"
    if path.exists():
        return f"{path} is neither an .onnx file nor a folder with a {MANIFEST_FILE} or a config.json"
    if close := names.similar_preset(model):
        return f"no model {model!r}: did you mean {close}?"
    if "/" in model:
        return names.absence(model)
    return (
        f"no model {model!r}: give a preset, such as psmot-balance or psmot-fast, a model folder, an .onnx file, or"
        " OWNER/NAME on the Hugging Face hub"
    )


def _exported(source: str, identity: str, footage: str, int8: Path | None, cache: Cache) -> str:
    """The source's folder in the cache. It is made if it is absent or damaged, by one process at a time."""
    label = re.sub(r"[^A-Za-z0-9.-]+", "-", Path(source).stem)[:LONGEST_LABEL]
    folder = cache.folder / EXPORTS_FOLDER / f"{label}-{digest(identity, footage, version('motserve'))}"
    entry = f"{folder.name}.checksum"

    def is_whole() -> bool:
        return folder.is_dir() and cache.read(entry) == _checksum(folder)

    try:
        if not is_whole():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not is_whole():
                    shutil.rmtree(folder, ignore_errors=True)
                    _export(source, folder, int8, cache)
                    cache.store(entry, _checksum(folder))
    except OSError as error:
        fail(f"cannot export into the cache ({describe(error)}): set {FOLDER_VARIABLE}, or use `motserve export`")
    return str(folder)


def _export(source: str, folder: Path, int8: Path | None, cache: Cache) -> None:
    """In a process of its own, so that PyTorch does not stay in a server's memory. It words its own errors."""
    if sys.stderr.isatty():
        typer.echo(f"Exporting {source} into {folder.parent}. Later starts will find it there.", err=True)
    command = [sys.executable, "-P", "-m", "motserve.cli", "export", source, f"--output={folder}"]
    command += [f"--int8={int8}"] if int8 else []
    environment = os.environ | {FOLDER_VARIABLE: str(cache.folder)}
    status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=environment).returncode
    if status < 0:
        fail(f"the export of {source} was killed by signal {-status}, perhaps for lack of memory")
    if status:
        raise typer.Exit(status)


def _stamp(paths: Iterable[Path]) -> str:
    """Changes when these files do. They may be too large to read at every start."""
    return repr(sorted((str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths))


def _checksum(folder: Path) -> bytes:
    return digest(*(file.read_bytes() for file in sorted(folder.iterdir()) if file.is_file())).encode()
