"""The Dockerfile's own steps, replayed in a folder, for machines that have no container engine."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

from tests.support.programs import run
from tests.support.servers import ROOT

# The image's folders that the replay moves under its own.
IMAGE_FOLDERS = re.compile(r"(?<![\w.])/(src|opt/motserve|opt/builder|var/cache/motserve)\b")
BASE_PATH = "/usr/bin:/bin"


def stages():
    """Each stage's instructions as (keyword, rest), by its name."""
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
    found, instructions = {}, []
    for keyword, rest in (line.split(maxsplit=1) for line in text.splitlines() if line):
        if keyword == "FROM":
            instructions = found[rest.split()[-1]] = []
        instructions.append((keyword, rest))
    return found


def copy_context(folder):
    """Copy what .dockerignore lets through: it excludes everything, and then names exceptions."""
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        _copy(ROOT / name, folder / name)


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


class Replay:
    """Runs stages under `root`, with this machine's programs in place of the base images."""

    def __init__(self, root):
        self.root = root
        copy_context(root / "context")

    def build(self, instructions):
        """Run one stage, and return the settings of its image: ENV as a dictionary, the others as text."""
        image, folder = {"ENV": {"PATH": BASE_PATH}}, self.root
        for keyword, rest in instructions:
            rest = IMAGE_FOLDERS.sub(lambda match: f"{self.root}{match[0]}", rest)
            if keyword == "ENV":
                pairs = shlex.split(rest.replace("$PATH", image["ENV"]["PATH"]))
                image["ENV"] |= dict(pair.split("=", 1) for pair in pairs)
            elif keyword == "WORKDIR":
                folder = Path(rest)
                folder.mkdir(exist_ok=True)
            elif keyword == "COPY":
                self._copy_in(*rest.split(), folder=folder)
            elif keyword == "RUN":
                # The machine's own variables say where pip finds packages.
                variables = os.environ | image["ENV"] | {"PATH": os.environ["PATH"], "HOME": str(Path.home())}
                run("sh", "-c", rest, cwd=folder, env=variables, umask=0o022)
            else:
                image[keyword] = rest
        return image

    def _copy_in(self, *words, folder):
        *sources, target = words
        if sources[0].startswith("--from="):
            assert sources[1:] == [target], "the replay leaves a stage's files where they were built"
            return
        for source in sources:
            _copy(self.root / "context" / source, folder / target / Path(source).name)


def command_of(text):
    """The JSON list at the end of an ENTRYPOINT, a CMD or a HEALTHCHECK. The shell form has none, and fails."""
    return json.loads(text[text.index("[") :])
