"""What the product is known to get wrong, and the test therefore stays out of. Remove each entry with its fault.

These cases have had faults too, and nothing draws them yet:

- serving a dataset that is derived from another;
- a `python` step with `expands`;
- the layer's casts of text to a timestamp or a long integer, and to DECIMAL and HUGEINT;
- dates such as 03/04/2024, which can be read in two ways.
"""


def mix_overlooks_the_constants_of(column):
    """`mix` does not follow constants through `derive` or `python`."""
    return column.is_computed_from_constants
