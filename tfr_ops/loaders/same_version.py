"""Makes sure that ranks divide the same version. Shares of two versions would overlap and leave gaps."""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tfr_ops.document import sha256
from tfr_ops.errors import UsageError
from tfr_ops.loaders.launchers import was_launched
from tfr_ops.loaders.process_groups import is_inherited, process_group
from tfr_ops.loaders.ranks import current_job
from tfr_ops.loaders.selection import RecordSelection

_IMPORTED_AT = time.time()
_START_TIME_FIELD = 19
"""In /proc/self/stat, among the fields after the program's name."""
_LOADERS_MADE: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_ADVICE = "Give every rank the same number, as open_dataset(..., version=N)."


class VersionCheck:
    """Each rank's first loader of a split is compared with the first of the others, its second with their second."""

    def __init__(self, split: str, selections: Sequence[RecordSelection]) -> None:
        """With no `selections` there is nothing to check."""
        self._selections, self._process_start = selections, _process_start()
        self._datasets = " and ".join(selection.store.uri() for selection in selections)
        self._versions = " and ".join(str(selection.version) for selection in selections)
        name = sha256(f"{self._datasets} {split}".encode())
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun keeps its store across restarts.
        self._key = f"tfr-ops/{attempt}/{name}/{next(_LOADERS_MADE[name])}"
        self._agreed: str | None = None

    def compare(self) -> None:
        """Ask the process group, if there is one. This raises nothing, so it can run just before a fork."""
        if self._selections and self._agreed is None and (group := process_group()) and not is_inherited():
            with suppress(group.store_error):  # Then this rank is checked as if it had no group.
                self._agreed = group.first_value(self._key, self._versions)

    def require(self) -> None:
        self.compare()
        if self._agreed is None:
            self._require_older_than_job()
        elif self._agreed != self._versions:
            raise UsageError(
                f"This rank opened version {self._versions} of {self._datasets}, and another opened version "
                f"{self._agreed}, so records would be repeated and missed. {_ADVICE}"
            )

    def _require_older_than_job(self) -> None:
        """A launcher starts its ranks together, so all have seen a version that was published before they started."""
        for selection in self._selections:
            is_new = selection.latest_since and selection.latest_since.timestamp() > self._process_start
            if is_new and selection.version > 1 and current_job() and was_launched():
                raise UsageError(
                    f"Version {selection.version} of {selection.store.uri()} was published after this job started, so "
                    f"other ranks may have opened an earlier one, and no process group is there to ask. {_ADVICE}"
                )


def _process_start() -> float:
    with suppress(OSError):
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        after_boot = int(fields[_START_TIME_FIELD]) / os.sysconf("SC_CLK_TCK")
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - after_boot
        return min(time.time() - age, _IMPORTED_AT)
    return _IMPORTED_AT
