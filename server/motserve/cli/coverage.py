"""Whether a source counts as tracked, given the frames that the server refused."""

from motserve_client import Result

# A track outlives a gap of this length, so a few damaged pictures leave the result sound.
MAX_GAP_SECONDS = 1.0


class Coverage:
    """Takes a source's results in order."""

    def __init__(self, allows_damage: bool) -> None:
        self._allows_damage = allows_damage
        self.tracked = self.refused = 0
        self._gap_began: float | None = None
        self._first_error = self._serious_error = ""

    def add(self, result: Result) -> None:
        if result.error is None:
            self.tracked += not result.dropped
            self._gap_began = None
            return
        self.refused += 1
        if self._gap_began is None:
            self._gap_began = result.time
        is_long = result.time - self._gap_began > MAX_GAP_SECONDS
        self._first_error = self._first_error or result.error
        if not self._serious_error and (is_long or not (result.is_damaged and self._allows_damage)):
            self._serious_error = result.error

    def shortfall(self, name: str) -> str:
        """Why the source of this name was not tracked, or nothing if it was."""
        if not self.tracked:
            return (
                f"every frame of {name} was refused: {self._first_error}" if self.refused else f"{name} has no frames"
            )
        if self._serious_error or self.refused > self.tracked:
            counts = f"{self.refused} of the {self.refused + self.tracked} frames"
            return f"{counts} of {name} were not tracked: {self._serious_error or self._first_error}"
        return ""
