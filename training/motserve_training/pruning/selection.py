"""One round of pruning: which channels go, and how the layers that read them make up for it.

A channel's price is the variance that the others of its set can't explain, times how much the outputs depend on it.
What they can explain is not lost: it is regressed on them, and folded into the readers' weights and biases.
"""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.errors import TrainingError
from motserve_training.network.channels import Channels

# Runtimes work on this many channels at once, so a width between its multiples saves nothing.
WIDTH_STEP = 16
CELLS_PER_BATCH = 2048
RIDGE, LEAST_VARIANCE = 2e-3, 1e-6
SMALLEST_SIZE = 0.1  # A channel that is all but silent is not scaled up beyond this share of the median's size.


class Reading:
    """What one convolution reads: the channels' second moments, with a constant last, and their squared gradients."""

    def __init__(self, layer: nn.Conv2d) -> None:
        self.layer, self._cells, width = layer, 0, layer.in_channels
        self._products = layer.weight.new_zeros(width + 1, width + 1)
        self.sensitivity = layer.weight.new_zeros(width)

    def record(self, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        """A forward pre-hook. The view that it returns gets this reader's gradient alone."""
        maps = inputs[0].view_as(inputs[0])
        cells = maps.detach().permute(0, 2, 3, 1).flatten(0, 2)
        cells = functional.pad(cells[torch.randperm(len(cells))[:CELLS_PER_BATCH]].float(), (0, 1), value=1)
        with torch.autocast(maps.device.type, enabled=False):
            self._products += cells.T @ cells
        self._cells += len(cells)
        maps.register_hook(self._record_gradient)
        return maps

    def _record_gradient(self, gradient: Tensor) -> None:
        self.sensitivity += gradient.float().square().sum(dim=(0, 2, 3))

    def active(self) -> Tensor:
        """The channels that were ever anything but zero."""
        return self._products.diag()[:-1] > 0

    def moments(self) -> Tensor:
        """With a ridge, since some channels are silent or copies of others."""
        moments = self._products.double() / self._cells
        return moments + torch.diag(RIDGE * moments.diag() + LEAST_VARIANCE * moments.diag().mean())


class _Elimination:
    """Backward elimination within one set. `offered` are the next channels to go, for `price`."""

    def __init__(self, readings: list[Reading]) -> None:
        self._readings = readings
        self._inverses = [torch.linalg.inv(reading.moments()).float() for reading in readings]
        self.kept = torch.ones_like(readings[0].sensitivity, dtype=torch.bool)
        self._offer()

    def accept(self) -> None:
        """Gives up the offered channels."""
        self.kept[self.offered] = False
        self._offer()

    def _offer(self) -> None:
        left, self.price = self.kept.clone(), 0.0
        width = int(left.sum())
        count = (width % WIDTH_STEP or WIDTH_STEP) if width > WIDTH_STEP else 0
        # In a wide set, channels that go together are seldom each other's stand-ins.
        at_once = max(1, width // 128)
        for done in range(0, count, at_once):
            prices = sum(
                reading.sensitivity / inverse.diag()[:-1]
                for reading, inverse in zip(self._readings, self._inverses, strict=True)
            )
            prices, cheapest = torch.where(left, prices, torch.inf).topk(min(at_once, count - done), largest=False)
            left[cheapest], self.price = False, self.price + float(prices.sum())
            for inverse in self._inverses:
                columns = inverse[:, cheapest]
                inverse.addmm_(columns, torch.linalg.solve(columns[cheapest], columns.T), alpha=-1)
        self.offered = (self.kept & ~left).nonzero()[:, 0]


def prune(channels: Channels, cost: float, residuals_of: Iterable[Callable[[], Iterable[Tensor]]]) -> None:
    """Narrows the network until it costs no more than `cost`.

    Each of `residuals_of` runs it on a batch, and gives the differences whose squares make up the loss.
    """
    readings = _measure(channels, residuals_of)
    sets = {name: _Elimination(items) for name, items in readings.items()}
    widths = channels.widths

    def price_of_saving(present: float, name: str) -> float:
        narrower = widths | {name: widths[name] - len(sets[name].offered)}
        return sets[name].price / (present - channels.cost(narrower))

    while (present := channels.cost(widths)) > cost:
        if not (names := [name for name, item in sets.items() if len(item.offered)]):
            raise TrainingError("every layer is as narrow as it can be: raise pruning.cost_share")
        name = min(names, key=partial(price_of_saving, present))
        widths[name] -= len(sets[name].offered)
        sets[name].accept()
    for name, item in sets.items():
        _remove(channels, name, item.kept, readings[name])


def _measure(channels: Channels, residuals_of: Iterable[Callable[[], Iterable[Tensor]]]) -> dict[str, list[Reading]]:
    """The squared gradient of the residuals' random projection is, on average, the loss's Gauss-Newton curvature."""
    readings = {
        name: [Reading(channels.convolutions[reader]) for reader in item.readers]
        for name, item in channels.sets.items()
    }
    hooks = [item.layer.register_forward_pre_hook(item.record) for items in readings.values() for item in items]
    first = next(iter(channels.convolutions.values())).weight
    for residuals in residuals_of:
        projection = torch.stack([(item * torch.randn_like(item)).sum() for item in residuals()]).sum()
        torch.autograd.grad(projection, first)
    for hook in hooks:
        hook.remove()
    return readings


@torch.no_grad()
def _remove(channels: Channels, name: str, kept: Tensor, readings: list[Reading]) -> None:
    """Also scales the kept channels to one size, which suits both learning without normalisation and INT8."""
    given, lost = functional.pad(kept, (0, 1), value=True), functional.pad(~kept, (0, 1), value=False)
    moments = [reading.moments() for reading in readings]
    sizes = torch.stack([item.diag()[:-1] for item in moments]).mean(dim=0).sqrt().float()
    sizes = sizes.clamp(min=SMALLEST_SIZE * sizes[kept].median())
    # No scale brings a silent channel to size, so its weights would grow in every round.
    sizes = torch.where(torch.stack([reading.active() for reading in readings]).any(dim=0), sizes, 1)
    for layer, item in zip((reading.layer for reading in readings), moments, strict=True):
        regression = torch.linalg.solve(item[given][:, given], item[given][:, lost]).float()
        repair = torch.einsum("olhw,gl->oghw", layer.weight[:, ~kept], regression)
        layer.weight[:, kept] += repair[:, :-1]
        layer.get_parameter("bias").add_(repair[:, -1].sum(dim=(1, 2)))
        layer.weight.mul_(sizes[:, None, None])
    for layer in (channels.convolutions[writer] for writer in channels.sets[name].writers):
        layer.weight.div_(sizes[:, None, None, None])
        layer.get_parameter("bias").div_(sizes)
    channels.keep(name, kept.nonzero()[:, 0])
