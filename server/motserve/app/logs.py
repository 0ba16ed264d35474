"""The server's log: one JSON object a line, on standard error. JSON keeps a client's text from forging a line."""

import json
import logging
from datetime import UTC, datetime

# Whatever else a record has came through `extra=`.
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """Writes the time, level, logger and message, and every `extra` field."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure_logging(level: str) -> None:
    """Log our own packages from this level up, and libraries from warnings up at most."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.ERROR if level == "error" else logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # gRPC logs this as an error when the client of a call that we have ended leaves without reading its status.
    logging.getLogger("grpc._cython.cygrpc").addFilter(lambda record: "ExecuteBatchError" not in record.getMessage())
    for package in ("motserve", "motserve_engines"):
        logging.getLogger(package).setLevel(level.upper())
