"""The unit of the validate stage: one stored shard is read back, and shown to the profiler and to every check."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfr_ops.catalog import Shard
from tfr_ops.document import Document
from tfr_ops.errors import DataError, StoreError, TfrOpsError
from tfr_ops.findings import COULD_NOT_RUN, Finding
from tfr_ops.storage import NotFound
from tfr_ops.validators.base import Batch, CheckInput, Observer
from tfr_ops.validators.enabled import CheckSet
from tfr_ops.validators.membership import MEMBERSHIP, HeldOutSample, MembershipObserver
from tfr_ops.validators.pictures import PICTURES, PicturesObserver, images_of
from tfr_ops.validators.profiler import MEASURES, STATISTICS, MeasuresObserver, Profiler

GATE = "gate"

# Each batch costs some time for each feature, so a wide table is read in larger blocks.
_BLOCK_BYTES_PER_FEATURE = 2**15
_MIN_BLOCK_BYTES = 8 * 2**20
_MAX_BLOCK_BYTES = 48 * 2**20

log = logging.getLogger(__name__)


class Audit(Document):
    """What one unit saw in its shard."""

    observations: dict[str, Any]
    failures: list[Finding]


def audit(checks: CheckSet, build: CheckInput, held_out: HeldOutSample | None, shard: Shard) -> Audit:
    failures: list[Finding] = []
    observers: dict[str, Observer] = {STATISTICS: Profiler(), MEASURES: MeasuresObserver(build, shard)}
    if images_of(build.features):
        observers[PICTURES] = PicturesObserver(build, shard)
    if held_out:
        observers[MEMBERSHIP] = MembershipObserver(held_out)
    for check in checks.enabled:
        with blocking_on_failure(check.name, failures):
            if observer := check.on(build).observer(shard):
                observers[check.name] = observer

    def working() -> list[tuple[str, Observer]]:
        failed = {failure.check for failure in failures}
        return [(name, observer) for name, observer in observers.items() if name not in failed]

    first = 0
    observations = {}
    block_size = min(max(_MIN_BLOCK_BYTES, len(build.features) * _BLOCK_BYTES_PER_FEATURE), _MAX_BLOCK_BYTES)
    try:
        for frames in build.audited_frames(shard, block_size):
            batch = Batch(frames, first, build.features)
            first += len(frames)
            for name, observer in reversed(working()):  # The checks first: TensorFlow may work in another process.
                with blocking_on_failure(name, failures):
                    observer.add(batch)
    except (DataError, NotFound) as error:
        corrupt = Finding(check="integrity", severity="error", message=str(error), acceptable=False)
        return Audit(observations={}, failures=[corrupt])
    for name, observer in working():
        with blocking_on_failure(name, failures):
            observations[name] = observer.result()
    return Audit(observations=observations, failures=failures)


@contextmanager
def blocking_on_failure(check: str, findings: list[Finding]) -> Iterator[None]:
    """A check that fails to run blocks. A failing store or machine is no verdict on the data, and is raised."""
    try:
        yield
    except (StoreError, MemoryError):
        raise
    except Exception as error:
        log.debug("The check %s failed", check, exc_info=True)
        cause = str(error) if isinstance(error, TfrOpsError) else f"{type(error).__name__}: {error}"
        # Nobody can vouch for shards that were not read back or counted, or that cannot be decoded.
        acceptable = check not in ("tensorflow", GATE) and not isinstance(error, DataError)
        message = f"{COULD_NOT_RUN}: {cause}"
        findings.append(Finding(check=check, severity="error", message=message, acceptable=acceptable))
