"""The two places where a spec names a team's TFDV schema and its expectations, and reading those files."""

from enum import Enum

from tfr_ops.errors import UsageError
from tfr_ops.spec import Spec
from tfr_ops.spec.validation import TeamRules
from tfr_ops.storage import open_folder_of


class RulesFor(Enum):
    """Which records the rules are about. The value is where the spec has them."""

    SHARDS = ("validation",)
    SOURCE = ("validation", "source")

    def of(self, spec: Spec) -> TeamRules:
        return spec.validation.source if self is RulesFor.SOURCE else spec.validation

    def error(self, spec: Spec, keys: tuple[str | int, ...], message: str) -> UsageError:
        return spec.origin.error((*self.value, *keys), message)

    def read(self, spec: Spec, key: str, uri: str) -> str:
        """The text of the file at `uri`. `key` is the one that names it, for errors."""
        if spec.origin.texts and uri in spec.origin.texts:
            return spec.origin.texts[uri]
        store, name = open_folder_of(uri)
        if not name or store.stat(name) is None:
            where = ". A relative path starts at the spec" if spec.origin.path else ""
            raise self.error(spec, (key,), f"there is no file {uri}{where}")
        try:
            return store.read(name).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise self.error(spec, (key,), f"{uri} is not text in UTF-8") from None
