"""Small sources of pictures, and what became of them."""

from tests.support.formats import picture, put_all

BOX = "0 .5 .5 .5 .5\n"


def put_yolo(project, images, files=()):
    """Each image gets a label file where Ultralytics looks for it."""
    for key in images:
        labels = "/labels/".join(f"/{key}".rsplit("/images/", 1))[1:].rpartition(".")[0]
        put_all(project, {key: picture(), f"{labels}.txt": BOX})
    put_all(project, dict(files))


def by_split(project, feature="image/filename"):
    splits = project.catalog.version().splits
    return {split: sorted(row[feature] for row in project.rows(split)) for split in splits}


def refusal(project):
    """What a run says that is stopped or blocked."""
    result = project.cli("run", project.path, "--workers", 1)
    assert result.exit_code != 0, result.output
    return " ".join(result.output.split())
