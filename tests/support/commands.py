"""Running a command inside the test's own process."""

from typer.testing import CliRunner

from motserve.cli import build_app


def motserve(command, *arguments):
    return CliRunner().invoke(build_app(command), [command, *map(str, arguments)], catch_exceptions=False)
