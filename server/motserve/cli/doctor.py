"""`motserve doctor`: which runtime would serve each network here, and why."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from motserve.app.errors import ServerError
from motserve.app.networks import load_detector, load_matcher
from motserve.app.settings import NO_MODEL, read_settings
from motserve.cli.errors import fail, failing_on
from motserve.cli.models import servable_model
from motserve.cli.options import MODELS, Int8
from motserve_engines import RUNTIME_CHOICES, EngineError, ModelError

if TYPE_CHECKING:
    from motserve_engines import Detector, Matcher

Loader = Callable[[str], "Detector | Matcher"]

PACKAGES = ("motserve", "tensorrt", "pycuda", "onnxruntime-gpu", "onnxruntime", "openvino", "numba")


def doctor(
    model: Annotated[str | None, typer.Option(help=MODELS)] = None,
    int8: Int8 = None,
    matcher: Annotated[str | None, typer.Option(help="Fine-Match's weights: the preset, a folder or 'none'.")] = None,
    runtime: Annotated[str | None, typer.Option(help=f"Which to try: {', '.join(RUNTIME_CHOICES)}.")] = None,
    cache_dir: Annotated[Path | None, typer.Option(help="Where derived graphs and engines are kept.")] = None,
) -> None:
    """Try each runtime, check its results against the CPU's in fp32, and say which one would be used.

    The defaults and the MOTSERVE_* variables are those of `motserve serve`, whose cache this fills.
    """
    from motserve.session.warm_up import warm_up
    from motserve_engines.cache import Cache
    from motserve_engines.cores import usable_cores

    with failing_on(ServerError):
        # Nothing listens here, so a server's public address must not call for its secrets.
        unserved = {"host": "localhost", "private_health": False}
        settings = read_settings(model=model, matcher=matcher, runtime=runtime, cache_dir=cache_dir, **unserved)
    settings = settings.model_copy(update={"model": servable_model(settings.model, int8, settings.cache_dir)})
    typer.echo(f"Packages: {', '.join(_installed())}")
    typer.echo(f"GPU:      {_describe_gpu()}")
    typer.echo(f"Cores:    {usable_cores()}")
    typer.echo(f"Cache:    {Cache(settings.cache_dir).folder}")
    with failing_on(EngineError):
        _check("Model:   ", settings.model, settings.runtime, partial(load_detector, settings))
        _check("Matcher: ", settings.matcher, settings.runtime, partial(load_matcher, settings))
    warm_up()


def _check(heading: str, model: str, choice: str, load: Loader) -> None:
    """Try a model in each runtime that the choice allows, and fail if none can serve it."""
    from motserve_engines.folders import find_folder
    from motserve_engines.runtimes.selection import candidates

    if model == NO_MODEL:
        typer.echo(f"\n{heading} {NO_MODEL}")
        return
    typer.echo(f"\n{heading} {find_folder(model)}\n")
    usable = [runtime for runtime in candidates(choice) if _report(runtime, load)]
    if not usable:
        fail(f"--runtime {choice} cannot serve {model} here")
    typer.echo(f"\n--runtime {choice} would use {usable[0]}.")


def _installed() -> list[str]:
    found = []
    for package in PACKAGES:
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            continue
    return found


def _describe_gpu() -> str:
    from motserve_kernels.cuda.gpu import Gpu
    from motserve_kernels.cuda.probe import CudaError

    try:
        gpu = Gpu()
    except CudaError as error:
        return f"none for our kernels: {error}"
    return "{}, compute capability {}.{}".format(gpu.name, *gpu.compute_capability)


def _report(runtime: str, load: Loader) -> bool:
    """Print one runtime's self-check, and return whether it passed."""
    try:
        loaded = load(runtime)
    except ModelError:
        raise
    except EngineError as error:
        typer.echo(f"no   {error}")
        return False
    with loaded:
        description, _, _why_chosen = loaded.runtime_reason.rpartition("; ")
        typer.echo(f"yes  {runtime}: {description}")
        for finding in loaded.findings:
            typer.echo(f"       {finding.subject:<32} error {finding.error:<9.2g} limit {finding.tolerance:g}")
    return True
