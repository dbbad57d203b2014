"""Iceberg tables, by PyIceberg. It is given a FileIO of ours, so that every request goes through our store."""
