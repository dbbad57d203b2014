"""Makes sure that ranks divide the same version in the same order. Shares of two would overlap and leave gaps."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tfr_ops.document import sha256
from tfr_ops.errors import UsageError
from tfr_ops.loaders.launchers import was_launched
from tfr_ops.loaders.process_groups import ProcessGroup, is_inherited, process_group, torchrun_agent
from tfr_ops.loaders.ranks import current_job
from tfr_ops.loaders.selection import RecordSelection

_IMPORTED_AT = time.time()
_START_TIME_FIELD = 19
"""In /proc/self/stat, among the fields after the program's name."""
_CHOICES: defaultdict[str, list["_Choice"]] = defaultdict(list)
"""For each subject, the choices of this process that are compared with the other ranks'."""
_ADVICE = "Give every rank the same number, as open_dataset(..., version=N)."


class _Choice:
    """What all ranks must choose alike. A rank's first choice is compared with the others' first, and so on."""

    def __init__(self, key: str, value: str) -> None:
        self._key = key
        self.value = value
        self.agreed: str | None = None
        self.is_used = False

    @classmethod
    def make(cls, subject: str, value: str) -> "_Choice":
        """Return a new choice, or the last one if that has the same value and is still unused.

        One rank may make a further loader just to look at a batch, which must not shift its later choices.
        """
        name = sha256(subject.encode())
        earlier = _CHOICES[name]
        if not earlier or earlier[-1].is_used or earlier[-1].value != value:
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun keeps its store across restarts.
            earlier.append(cls(f"tfr-ops/{attempt}/{name}/{len(earlier)}", value))
        return earlier[-1]

    def compare(self, group: ProcessGroup) -> None:
        if self.agreed is None:
            with suppress(group.store_error):  # Then this rank is checked as if it had no group.
                self.agreed = group.first_value(self._key, self.value)


class VersionCheck:
    def __init__(self, split: str, selections: Sequence[RecordSelection], seed: int | None) -> None:
        """With no `selections` there is nothing to check. `seed` is None unless the records are shuffled."""
        self._selections = selections
        self._process_start = _process_start()
        self._datasets = " and ".join(selection.store.uri() for selection in selections)
        versions = " and ".join(str(selection.version) for selection in selections)
        self._versions = _Choice.make(f"{self._datasets} {split}", versions)
        self._seed = None if seed is None else _Choice.make(f"{self._datasets} {split} seed", str(seed))
        self._choices = [choice for choice in (self._versions, self._seed) if choice]

    def note_use(self) -> None:
        """Record that the loader has been read beyond a first look."""
        for choice in self._choices:
            choice.is_used = True

    def compare(self) -> None:
        """Ask the other ranks, if they can be reached. This raises nothing, so it can run just before a fork."""
        if not self._selections or is_inherited():
            return
        if group := process_group() or torchrun_agent():
            for choice in self._choices:
                choice.compare(group)

    def require(self) -> None:
        """Raise an error if another rank has, or may have, another version or seed."""
        self.compare()
        versions = self._versions
        seed = self._seed
        if versions.agreed is None:
            self._require_older_than_job()
        elif versions.agreed != versions.value:
            raise UsageError(
                f"This rank opened version {versions.value} of {self._datasets}, and another opened version "
                f"{versions.agreed}, so records would be repeated and missed. {_ADVICE}"
            )
        if seed and seed.agreed not in (None, seed.value):
            raise UsageError(
                f"This rank shuffles {self._datasets} with seed={seed.value}, and another with seed={seed.agreed}, so "
                "records would be repeated and missed. Give all ranks one seed: each gets its share of that order."
            )

    def _require_older_than_job(self) -> None:
        """Refuse a latest version that is newer than this process. All ranks have seen one that is older."""
        for selection in self._selections:
            is_new = selection.latest_since and selection.latest_since.timestamp() > self._process_start
            if is_new and selection.version > 1 and current_job() and was_launched():
                raise UsageError(
                    f"Version {selection.version} of {selection.store.uri()} was published after this job started, so "
                    f"other ranks may have opened an earlier one, and no process group is there to ask. {_ADVICE}"
                )


def _process_start() -> float:
    """Return when this process started, in seconds since 1970."""
    with suppress(OSError):
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        after_boot = int(fields[_START_TIME_FIELD]) / os.sysconf("SC_CLK_TCK")
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - after_boot
        return min(time.time() - age, _IMPORTED_AT)
    return _IMPORTED_AT
