"""Statistics of the stored records. They need no extra, so every build has them, for the gate and the report."""

from collections import defaultdict
from typing import Any

from tfr_ops.catalog.documents import Shard
from tfr_ops.profiles.measuring import Measurer
from tfr_ops.profiles.profile import Profile, ProfileMerger
from tfr_ops.validators.base import Batch, CheckInput, Observations, Observer

# The names of their observations.
STATISTICS = "statistics"
MEASURES = "metrics"


class Profiler(Observer):
    def __init__(self) -> None:
        self.merger = ProfileMerger()

    def add(self, batch: Batch) -> None:
        self.merger.add(Profile.of(batch.table, batch.features, with_tallies=True))

    def result(self) -> Any:
        return self.merger.result().model_dump()


class MeasuresObserver(Observer):
    def __init__(self, build: CheckInput, shard: Shard) -> None:
        self.measurer = Measurer(build.view, build.spec.validation.slices, sampled=shard == build.sampled_shard)

    def add(self, batch: Batch) -> None:
        self.measurer.add(batch.table)

    def result(self) -> Any:
        return self.measurer.result().model_dump()


def merge_by_split(observations: Observations) -> dict[str, Profile]:
    mergers: dict[str, ProfileMerger] = defaultdict(ProfileMerger)
    for shard, observation in observations:
        mergers[shard.split].add(Profile.model_validate(observation))
    return {split: merger.result() for split, merger in mergers.items()}
