"""Running `init` as a user does."""

import io

import yaml
from PIL import Image

from tests.support.project import LIGHT


def init(project, source=None):
    result = project.cli("init", source or project.raw, "--name", "data", "--destination", f"{project.root}/datasets")
    assert result.exit_code == 0, result.output
    project.notes = result.stderr
    return yaml.safe_load(result.stdout)


def init_and_run(project, source=None):
    """The spec runs as it was printed, but for the slow checks."""
    spec = init(project, source)
    light = spec | {"validation": spec.get("validation", {}) | LIGHT, "shards": {"shuffle": False}}
    project.path.write_text(yaml.safe_dump(light, sort_keys=False))
    result = project.cli("run", project.path, "--workers", 1)
    assert result.exit_code == 0, result.output
    return spec


def png(colour):
    file = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(file, "PNG")
    return file.getvalue()
