"""`motserve train`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from motserve.cli.errors import failing_on, needing_extra
from motserve_engines import EngineError

# A log that is not a terminal gets a line this often.
STEPS_PER_LINE = 50


def train(
    data: Annotated[
        Path, typer.Argument(help="A COCO, YOLO or MOTChallenge folder, or the one that a recipe describes.")
    ],
    output: Annotated[Path, typer.Option(help="The run's folder. A run that it holds is resumed.")] = Path("run"),
    config: Annotated[str, typer.Option(help="fine-tune, prune, another recipe or a TOML file.")] = "fine-tune",
    start_from: Annotated[
        str | None, typer.Option("--from", help="A preset, a model folder, imagenet, detr or scratch.")
    ] = None,
    classes: Annotated[str | None, typer.Option(help="Names, with commas between. Default: all labelled.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="How many batches to learn from.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    workers: Annotated[int, typer.Option(min=0, help="Processes that compose crops. A GPU needs several.")] = 0,
) -> None:
    """Train, fine-tune or prune PSMOT or Fine-Match on COCO, YOLO or MOTChallenge data."""
    with needing_extra("train"):
        from motserve_training.errors import TrainingError
        from motserve_training.fine_match.config import FineMatchConfig
        from motserve_training.fine_match.trainer import FineMatchTrainer
        from motserve_training.loop import TrainingLoop, choose_device, starting_point
        from motserve_training.pruning.trainer import PruningTrainer
        from motserve_training.recipes import read_recipe
        from motserve_training.trainer import Trainer

    with failing_on(TrainingError, EngineError, OSError):
        names = [name.strip() for name in classes.split(",")] if classes else None
        recipe = read_recipe(config, data, names, steps, starting_point(output, start_from))
        place = data, output, choose_device(device)
        trainer: TrainingLoop
        if isinstance(recipe, FineMatchConfig):
            trainer = FineMatchTrainer(recipe, *place)
        else:
            trainer = (PruningTrainer if recipe.pruning else Trainer)(recipe, *place)
        total = recipe.schedule.steps
        if trainer.step:
            typer.echo(f"Resuming {output} after step {trainer.step} of {total}.")
        columns = *Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[losses]}")
        with Progress(*columns) as progress:
            task = progress.add_task("Training", total=total, completed=trainer.step, losses="")
            recent: list[dict[str, float]] = []
            for losses in trainer.run(workers):
                recent = [*recent[1 - STEPS_PER_LINE :], losses]
                means = " ".join(f"{name} {sum(step[name] for step in recent) / len(recent):.3f}" for name in losses)
                progress.update(task, advance=1, losses=means)
                if not progress.console.is_terminal and trainer.step % STEPS_PER_LINE == 0:
                    typer.echo(f"step {trainer.step} of {total}: {means}")
    flag = "--matcher" if isinstance(recipe, FineMatchConfig) else "--model"
    typer.echo(f"Done. To serve it: motserve export {output} --output my-model && motserve serve {flag} my-model")
