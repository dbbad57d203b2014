"""`select: [a, b]` keeps only these features."""

from pydantic import RootModel

from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.drop import Drop
from tfr_ops.transforms.options import SomeNames


class SelectOptions(RootModel[SomeNames]):
    """The features to keep."""


class Select(Drop):
    Options = SelectOptions

    def kept(self, context: TransformContext) -> list[str]:
        names = context.parse(SelectOptions).root
        context.require(names)
        return list(names)
