"""One camera's shapes, by their kinds."""

from collections.abc import Iterable

from motserve_client.analytics.ground import Ground
from motserve_client.analytics.outlines import Outline
from motserve_client.analytics.shapes import Line, Mask, Movement, Shape, Zone
from motserve_client.analytics.sightings import Sighting


class Layout:
    """Raises ValueError if the shapes do not go together."""

    def __init__(self, shapes: Iterable[Shape | Movement | Ground]) -> None:
        shapes = list(shapes)
        self.lines = [shape for shape in shapes if isinstance(shape, Line)]
        self.zones = [shape for shape in shapes if isinstance(shape, Zone)]
        self.masks = [shape for shape in shapes if isinstance(shape, Mask)]
        self.movements = [shape for shape in shapes if isinstance(shape, Movement)]
        grounds = [shape for shape in shapes if isinstance(shape, Ground)]
        if len(grounds) > 1:
            raise ValueError("a camera has only one ground")
        self.ground = grounds[0] if grounds else None
        self.outlines = {
            "line": [Outline.of(shape) for shape in self.lines],
            "zone": [Outline.of(shape) for shape in self.zones],
            "movement": [Outline.of(shape) for shape in self.movements],
        }
        for kind, outlines in self.outlines.items():
            if len({shape.name for shape in outlines}) < len(outlines):
                raise ValueError(f"two {kind}s have the same name")
        names = [shape.name for shape in (*self.lines, *self.zones)]
        for movement, name in [(one, name) for one in self.movements for name in (one.start, one.end)]:
            if names.count(name) != 1:
                fault = "both a line and a zone" if name in names else "no line or zone"
                raise ValueError(f"the movement {movement.name!r} goes by {name!r}, which is {fault}")
        self._needing_names = next((one for one in shapes if isinstance(one, Shape) and one.named_classes), None)

    def hides(self, sighting: Sighting) -> bool:
        return any(mask.applies_to(sighting) and mask.contains(sighting) for mask in self.masks)

    def check_class_numbers(self) -> None:
        """Raises ValueError if a shape could not match the caller's own detections."""
        if shape := self._needing_names:
            raise ValueError(
                f"{shape.name!r} is for the class {shape.named_classes[0]!r}, but your own detections have no class "
                "names: give their class IDs as its classes"
            )
