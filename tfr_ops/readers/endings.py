"""Which endings are those of tables, and of archives."""

import re

TABLE_KINDS = ("csv", "tsv", "psv", "json", "jsonl", "ndjson", "parquet", "pq", "avro", "tfrecord", "tfrecords")
COMPRESSIONS = ("gz", "zst", "bz2")

TABLE_ENDING = re.compile(
    rf"\.(?P<kind>{'|'.join(TABLE_KINDS)})(?P<shard>-\d[\w-]*)?(\.({'|'.join(COMPRESSIONS)}))?$", re.IGNORECASE
)
"""TensorFlow and Beam write the shard after the kind, as in train.tfrecord-00000-of-00004."""
ARCHIVE_ENDING = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)


def named_as_table(key: str) -> bool:
    """False for a bare .json, which is more often a document about the files around it."""
    return TABLE_ENDING.search(key) is not None and not key.lower().endswith(".json")
