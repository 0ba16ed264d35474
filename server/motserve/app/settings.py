"""The server's settings. Each is a flag of `motserve serve` and a MOTSERVE_* variable."""

import difflib
import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from motserve.app.errors import ServerError
from motserve.app.memory import MIN_BUDGET_BYTES
from motserve.ready import DEFAULT_METRICS_PORT
from motserve_client.v1.contract import TOKEN_PATTERN, is_loopback
from motserve_engines import RUNTIME_CHOICES

NO_MODEL = "none"
MEBIBYTE = 2**20
VARIABLE_PREFIX = "MOTSERVE_"
MISSPELLING_SIMILARITY = 0.8
# A request may hold a frame and a checkpoint, and gRPC counts its bytes in 31 bits.
LARGEST_BYTE_LIMIT = 1000 * MEBIBYTE


class Settings(BaseSettings):
    """Arguments win over the environment, which wins over the defaults."""

    model_config = SettingsConfigDict(
        env_prefix=VARIABLE_PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    model: str = Field("psmot-balance", description="A preset, a model folder, an .onnx file, a hub name, or 'none'.")
    matcher: str = Field("fine-match", description="Fine-Match's weights: a preset, a model folder, or 'none'.")
    runtime: str = Field("auto", description=f"What runs the model: {', '.join(RUNTIME_CHOICES)}.")
    cache_dir: Path | None = Field(None, description="Where built engines are kept. By default the user's cache.")
    detector_workers: int | None = Field(
        None, ge=1, description="Batches run at once. By default the runtime's choice."
    )
    max_batch: int | None = Field(None, ge=1, description="The most frames in a batch. A CPU runs one at a time.")
    threads: int | None = Field(None, ge=1, description="Threads that decode, and as many that associate.")

    host: str = Field("127.0.0.1", description="The address to listen on. Beyond loopback it needs a token and TLS.")
    port: int = Field(50051, ge=0, le=65535, description="The gRPC port; 0 takes a free one.")
    metrics_port: int = Field(DEFAULT_METRICS_PORT, ge=0, le=65535, description="The port of /metrics and the probes.")
    token: SecretStr | None = Field(None, description="The bearer token that clients need; several, with commas.")
    token_file: Path | None = Field(None, description="A file of further tokens, one a line. Changes apply at once.")
    tls_certificate: Path | None = Field(None, description="The server's certificate chain, as PEM.")
    tls_key: Path | None = Field(None, description="That certificate's private key, as PEM.")
    private_health: bool = Field(False, description="Ask gRPC health checks for the token too.")
    insecure: bool = Field(False, description="Listen beyond loopback without a token or TLS, as behind a mesh.")

    max_streams: int = Field(256, ge=1, le=100_000, description="Streams open at once.")
    max_frame_pixels: int = Field(64_000_000, ge=1, le=2**30, description="Width times height of an image.")
    max_frame_bytes: int = Field(64 * MEBIBYTE, ge=1024, le=LARGEST_BYTE_LIMIT, description="A frame's size as sent.")
    max_detections: int = Field(5000, ge=1, le=5000, description="A client's detections in one frame.")
    max_checkpoint_bytes: int = Field(32 * MEBIBYTE, ge=1024, le=LARGEST_BYTE_LIMIT, description="A checkpoint's size.")
    memory_budget_bytes: int | None = Field(
        None, ge=MIN_BUDGET_BYTES, description="What streams may hold. By default from the container's limit, or 2 GiB."
    )
    max_idle_seconds: float = Field(300, gt=0, description="A stream that makes no progress for this long is closed.")
    drain_seconds: float = Field(10, ge=0, description="How long streams get to finish their frames on SIGTERM.")
    shed_queue_seconds: float | None = Field(
        None, gt=0, description="Ask streams to move while frames queue for longer than this. For several replicas."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least level logged.")

    @property
    def tokens(self) -> list[str]:
        """The tokens as they are now: the file is read each time. Raises ValueError for a bad one."""
        return self.fixed_tokens + self.file_tokens()

    @property
    def fixed_tokens(self) -> list[str]:
        """Those of `token`."""
        return [] if self.token is None else _split_tokens([self.token.get_secret_value()])

    def file_tokens(self) -> list[str]:
        """Those that `token_file` holds now. Raises ValueError."""
        if self.token_file is None:
            return []
        return _read_tokens(self.token_file) if self.piped_tokens is None else self.piped_tokens

    @cached_property
    def piped_tokens(self) -> list[str] | None:
        """Those of a `token_file` that is a pipe, which can be read only once."""
        with suppress(OSError):  # `file_tokens` reports it.
            if self.token_file and not self.token_file.is_file():
                return _read_tokens(self.token_file)
        return None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.runtime not in RUNTIME_CHOICES:
            raise ValueError(f"--runtime must be one of {', '.join(RUNTIME_CHOICES)}, not {self.runtime!r}")
        has_tokens = bool(self.tokens)
        if self.private_health and not has_tokens:
            raise ValueError("--private-health needs --token or --token-file")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("--tls-certificate and --tls-key go together")
        if not (is_loopback(self.host) or self.insecure or (has_tokens and self.tls_key)):
            raise ValueError(
                f"listening on {self.host!r} needs --token, --tls-certificate and --tls-key, or else --insecure"
            )
        return self


def _read_tokens(file: Path) -> list[str]:
    try:
        # An empty file gives an empty token, which is refused: it must not open the server to all.
        return _split_tokens(file.read_text("utf-8-sig", errors="replace").split() or [""])
    except OSError as error:
        raise ValueError(f"cannot read the file of --token-file: {error.strerror}") from None


def _split_tokens(texts: list[str]) -> list[str]:
    tokens = [token.strip() for text in texts for token in text.split(",")]
    if not all(re.fullmatch(TOKEN_PATTERN, token) for token in tokens):
        raise ValueError("each token must be printable ASCII with no spaces, and not empty")
    return tokens


def _check_variables() -> None:
    """Refuse a misspelled variable. Those that resemble none may be Kubernetes' service links, or another program's."""
    for variable in os.environ:
        name = variable.upper().removeprefix(VARIABLE_PREFIX).lower()
        if not variable.upper().startswith(VARIABLE_PREFIX) or name in Settings.model_fields:
            continue
        if name == "int8":
            raise ServerError(f"{variable} is not read: give --int8")
        if close := difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=MISSPELLING_SIMILARITY):
            raise ServerError(f"{variable} is not a setting: did you mean {VARIABLE_PREFIX}{close[0].upper()}?")


def read_settings(**given: Any) -> Settings:
    """The settings, where None means not given. A bad one raises ServerError, which never quotes a value."""
    _check_variables()
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"--{str(name).replace('_', '-')} (MOTSERVE_{str(name).upper()}): " for name in first["loc"])
        raise ServerError(where + first["msg"].removeprefix("Value error, ")) from None
