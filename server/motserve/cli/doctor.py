"""`motserve doctor`: which runtime would serve a model here, and why."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated

import typer

from motserve.cli.errors import fail, failing_on
from motserve_engines import RUNTIME_CHOICES, EngineError, ModelError

PACKAGES = ("motserve", "tensorrt", "pycuda", "onnxruntime-gpu", "onnxruntime", "openvino", "numba")


def doctor(
    model: Annotated[str, typer.Option(envvar="MOTSERVE_MODEL", help="A preset or a model folder.")] = "psmot-balance",
    runtime: Annotated[
        str, typer.Option(envvar="MOTSERVE_RUNTIME", help=f"Which to try: {', '.join(RUNTIME_CHOICES)}.")
    ] = "auto",
    cache_dir: Annotated[Path | None, typer.Option(help="Where derived graphs and engines are kept.")] = None,
) -> None:
    """Try each runtime, check its results against the CPU's in fp32, and say which one would be used."""
    from motserve_engines.cache import Cache
    from motserve_engines.folders import find_folder
    from motserve_engines.runtimes.network import usable_cores
    from motserve_engines.runtimes.selection import candidates

    with failing_on(EngineError):
        names, folder = list(candidates(runtime)), find_folder(model)
    typer.echo(f"Packages: {', '.join(_installed())}")
    typer.echo(f"GPU:      {_describe_gpu()}")
    typer.echo(f"Cores:    {usable_cores()}")
    typer.echo(f"Cache:    {Cache(cache_dir).folder}")
    typer.echo(f"Model:    {folder}\n")
    with failing_on(ModelError):
        usable = [name for name in names if _report(folder, name, cache_dir)]
    if not usable:
        fail(f"--runtime {runtime} cannot serve {model} here")
    typer.echo(f"\n--runtime {runtime} would use {usable[0]}.")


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


def _report(folder: Path, runtime: str, cache_dir: Path | None) -> bool:
    """Print one runtime's self-check, and return whether it passed."""
    from motserve_engines import load_detector

    try:
        detector = load_detector(folder, runtime, cache_dir=cache_dir)
    except ModelError:
        raise
    except EngineError as error:
        typer.echo(f"no   {error}")
        return False
    with detector:
        typer.echo(f"yes  {runtime}: {detector.description}")
        for finding in detector.findings:
            typer.echo(f"       {finding.subject:<32} error {finding.error:<9.2g} limit {finding.tolerance:g}")
    return True
