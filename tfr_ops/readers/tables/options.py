"""What `source.options` may say about a table."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from tfr_ops.spec import Section

_SQLITE = "sqlite:///"


class DeltaOptions(Section):
    version: int | None = None
    """By default, the latest."""


class IcebergOptions(Section):
    catalog: Annotated[dict[str, Any] | None, Field(repr=False)] = None
    """The properties of the table's catalog, as PyIceberg takes them, or a catalog's name in its configuration."""
    table: str | None = None
    """The table's name in the catalog, as namespace.table."""
    metadata: str | None = None
    """In place of a catalog, the name of the file in metadata/ that it points to."""
    snapshot: int | None = None
    """The snapshot's id. By default, the current one."""

    @field_validator("catalog", mode="before")
    @classmethod
    def _name_or_properties(cls, catalog: Any, info: ValidationInfo) -> Any:
        if isinstance(catalog, str):
            return {"name": catalog}
        if isinstance(catalog, dict) and str(catalog.get("uri")).startswith(_SQLITE):
            folder = (info.context or {}).get("folder", Path.cwd())
            return catalog | {"uri": _SQLITE + os.path.join(folder, catalog["uri"].removeprefix(_SQLITE))}
        return catalog

    @model_validator(mode="after")
    def _one_way_to_the_metadata(self) -> Self:
        if (self.catalog is None) != (self.table is None):
            raise ValueError("`catalog` and `table` go together. Give both")
        if self.table and self.metadata:
            raise ValueError("the catalog says which file of metadata is current. Leave out `metadata`")
        return self
