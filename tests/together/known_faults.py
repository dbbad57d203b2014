"""What the product is known to get wrong, and the test therefore stays out of. Remove each entry with its fault.

Some faults need no entry, since nothing draws their case yet. Draw it when it is mended:

- a dataset that is derived from another serves without its parent's transforms;
- a `python` step with `expands` makes every feature unservable;
- the layer's casts of text to a timestamp or a long integer, and to DECIMAL and HUGEINT, differ from the run's;
- `preprocess` reads a date such as 03/04/2024 by the others in its batch.
"""


def mix_overlooks_the_constants_of(column):
    """`mix` does not follow constants through `derive` or `python`."""
    return column.is_computed_from_constants
