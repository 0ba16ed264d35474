"""The tokens of a running server."""

import logging

from motserve.app.settings import Settings

log = logging.getLogger(__name__)


class AcceptedTokens:
    """Reads the file of tokens at each check, so that one can be added or removed with no restart."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._fault = ""

    def read(self) -> list[str]:
        """A file that is missing, empty or damaged holds none."""
        try:
            from_file, fault = self._settings.file_tokens(), ""
        except ValueError as error:
            from_file, fault = [], str(error)
        if fault and fault != self._fault:
            log.warning("no token of the file is accepted", extra={"cause": fault})
        self._fault = fault
        return self._settings.fixed_tokens + from_file
