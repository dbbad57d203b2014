"""One task with its spec, as Airflow hands it to a process of its own."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from tfr_ops.document import Document
from tfr_ops.operations.run.tasks import AnyTask, Task
from tfr_ops.spec import Spec
from tfr_ops.spec.origin import KeyPath, Origin


class TaskRequest(Document):
    task: AnyTask
    settings: dict[str, Any]
    """The spec as it was validated, so with its variables expanded and its paths absolute."""
    label: str
    folder: Path
    path: Path | None = None
    lines: list[tuple[KeyPath, int]]
    written: dict[str, Any]

    @classmethod
    def of(cls, spec: Spec, task: Task[Any]) -> Self:
        origin = spec.origin
        place = {"label": origin.label, "folder": origin.folder, "path": origin.path, "lines": origin.lines.items()}
        settings = spec.model_dump(by_alias=True, exclude_defaults=True)
        settings["airflow"] = spec.airflow.model_dump(include={"workers", "units_per_task"})  # The rest is the DAG's.
        return cls.model_validate({"task": task, "settings": settings, "written": origin.written} | place)

    def to_line(self) -> bytes:
        return json.dumps(to_jsonable_python(self.model_dump(), inf_nan_mode="constants")).encode() + b"\n"

    def spec(self) -> Spec:
        origin = Origin(self.label, self.folder, self.path, dict(self.lines), self.written)
        spec = origin.parse(Spec, self.settings)
        spec._origin = origin
        return spec
