"""The releases of the libraries that made a build, for the record."""

from functools import cache
from importlib import metadata

from tfr_ops.validators.tfdv.environment import DISTRIBUTION, find_tfdv

_NAMES = "tfr-ops pyarrow numpy duckdb pillow simplejpeg tensorflow great-expectations"


@cache
def library_versions() -> dict[str, str]:
    versions = {name: found.version for name in _NAMES.split() for found in metadata.distributions(name=name)}
    tfdv = find_tfdv()
    return versions | ({DISTRIBUTION: tfdv.version} if tfdv else {})
