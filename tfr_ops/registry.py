"""Finding readers, transforms, checks and stores by name: ours, and those of other packages' entry points."""

import functools
from collections.abc import Mapping
from importlib import metadata
from pkgutil import resolve_name
from typing import Any

from tfr_ops.errors import UsageError


class Registry:
    """The classes of one kind, by name.

    Nothing is imported until it is asked for, and other packages are looked at only for a name that is not ours.

    Args:
        kind: What follows `tfr_ops.` in the name of the entry points' group.
        base: The class that a plug-in must derive from, as `module:name`.
        built_in: Our own classes by name, each as `module:name`.
    """

    def __init__(self, kind: str, base: str, built_in: Mapping[str, str]) -> None:
        self.group = f"tfr_ops.{kind}"
        self.base = base
        self.built_in = built_in

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self.plugins()

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.plugins()})

    def plugins(self) -> list[str]:
        return sorted({point.name for point in entry_points(self.group)} - self.built_in.keys())

    def load(self, name: str) -> Any:
        if name in self.built_in:
            return resolve_name(self.built_in[name])
        point = self._entry_point(name)
        plugin = f'The plug-in "{name}" of {_provider(point)}'
        try:
            loaded = point.load()
        except Exception as error:
            raise UsageError(f"{plugin} cannot be loaded: {error!r}. Fix that package, or uninstall it.") from error
        if not (isinstance(loaded, type) and issubclass(loaded, resolve_name(self.base))):
            _, _, base_name = self.base.partition(":")
            raise UsageError(f"{plugin} must be a subclass of tfr_ops.plugins.{base_name}.")
        return loaded

    def version(self, name: str) -> str | None:
        """The package and release that a plug-in comes from, for work keys. None for our own."""
        return None if name in self.built_in else _provider(self._entry_point(name))

    def _entry_point(self, name: str) -> metadata.EntryPoint:
        points = [point for point in entry_points(self.group) if point.name == name]
        if not points:
            raise UsageError(f'No installed package provides "{name}" in {self.group}. Install it on every worker.')
        if len(points) > 1:
            providers = " and ".join(sorted(map(_provider, points)))
            raise UsageError(f'{providers} both provide "{name}" in {self.group}. Uninstall one.')
        return points[0]


@functools.cache
def entry_points(group: str) -> tuple[metadata.EntryPoint, ...]:
    return tuple(metadata.entry_points(group=group))


@functools.cache
def _release(distribution: metadata.Distribution) -> str:
    return f"{distribution.name} {distribution.version}"


def _provider(point: metadata.EntryPoint) -> str:
    return _release(point.dist) if point.dist else point.value


STORES = Registry("stores", "tfr_ops.storage.base:Store", {})
"""The stores of plug-ins, by their scheme. It is here because the spec, which the stores import, needs the schemes."""
