"""Avro's container files."""
