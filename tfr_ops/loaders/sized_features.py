"""What batches need to know of the features, beyond what a version declares."""

from functools import cached_property

from tfr_ops.loaders.images import common_size
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.partitions import ChosenPartitions
from tfr_ops.media.boxes import COCO_LABEL
from tfr_ops.spec import Features


class SizedFeatures:
    def __init__(self, features: Features, partitions: ChosenPartitions) -> None:
        self._features = features
        self._partitions = partitions

    def for_batches(self, options: LoaderOptions) -> Features:
        """Return the features, with their padding value, and with `pixels` where all images have one size."""
        features = dict(self._features)
        selected = options.select(features, self._partitions.catalog.uri)
        if COCO_LABEL in selected and self._has_object_class_0:
            features[COCO_LABEL] = features[COCO_LABEL].model_copy(update={"default": -1})
        for name, feature in selected.items():
            is_size_known = feature.pixels or options.image_size
            if options.decodes_pixels(feature) and not is_size_known:
                size = common_size(self._partitions.catalog, self._partitions.entries.values(), feature.of or name)
                features[name] = feature.changed(pixels=size)
        return features

    @cached_property
    def _has_object_class_0(self) -> bool:
        """Whether objects have a class 0, as in YOLO. Padding their labels with 0 would then add objects."""
        label = self._features[COCO_LABEL]
        entry = next(iter(self._partitions.entries.values()), None)
        if entry is None or label.type != "int64" or not label.variable or label.default is not None:
            return False
        classes = self._partitions.manifest(entry).classes or {}
        return 0 in classes.get(COCO_LABEL, ())
