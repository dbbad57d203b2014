"""The arguments that the three loaders share."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt, ValidationError

from tfr_ops.errors import UsageError, require_known, suggest
from tfr_ops.spec import Feature, Features, Section
from tfr_ops.spec.base import Names

Size = Annotated[
    tuple[PositiveInt, PositiveInt], BeforeValidator(lambda size: (size, size) if isinstance(size, int) else size)
]


class CallArguments(Section):
    """Keyword arguments whose validation errors are reported as mistakes in a function call."""

    @classmethod
    def of_call(cls, **arguments: Any) -> Self:
        for name in arguments:
            if name not in cls.model_fields:
                raise UsageError(f'There is no argument "{name}". {suggest(name, cls.model_fields)}')
        try:
            return cls(**arguments)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            raise UsageError(f"{name}={arguments[name]!r} is invalid: {first['msg'].lower()}.") from None


class LoaderOptions(CallArguments):
    batch_size: PositiveInt
    """The batch size of one rank."""
    features: Names | None = None
    label: str | tuple[str, ...] | None = None
    one_hot: bool = False
    masks: bool = False
    pad_to: PositiveInt | dict[str, PositiveInt] | None = None
    ragged: bool = False
    decode_images: bool = True
    image_size: Size | None = None
    shuffle: bool = False
    seed: NonNegativeInt = 0
    epoch: NonNegativeInt = 0
    first_batch: NonNegativeInt = 0
    drop_remainder: bool = False
    rank: NonNegativeInt = 0
    world_size: PositiveInt = 1
    threads: PositiveInt | None = None
    where: str | None = None
    transform: Callable[..., Any] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @property
    def names_share(self) -> bool:
        """Whether the caller gave `rank` or `world_size`."""
        return not self.model_fields_set.isdisjoint({"rank", "world_size"})

    def padded_length(self, name: str) -> int | None:
        return self.pad_to.get(name) if isinstance(self.pad_to, dict) else self.pad_to

    def select(self, known: Mapping[str, Feature], uri: str) -> Features:
        """Check the options against the dataset's features, and return the features to read, including labels."""
        wanted = [*(known if self.features is None else self.features), *self.labels]
        for name in [*wanted, *(self.pad_to if isinstance(self.pad_to, dict) else ())]:
            require_known(uri, "feature", name, known)
        if not wanted:
            raise UsageError("`features` is empty. Name some, or leave it out for all.")
        if self.rank >= self.world_size:
            raise UsageError(f"rank={self.rank} needs a larger world_size than {self.world_size}. Ranks count from 0.")
        if self.one_hot and not any(known[name].names for name in self.labels):
            raise UsageError("one_hot=True needs a `label` of type class_label, whose number of classes is known.")
        for name in self.pad_to if isinstance(self.pad_to, dict) else ():
            if not known[name].variable and known[name].type != "audio":
                raise UsageError(f'pad_to names "{name}", whose length does not vary. Leave it out.')
        if self.image_size and not (
            self.decode_images and any(known[name].type in ("image", "mask") for name in wanted)
        ):
            raise UsageError("image_size is given, but no image is being decoded. Leave it out.")
        return {name: known[name] for name in wanted}
