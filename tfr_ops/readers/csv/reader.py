"""CSV and TSV, as programs, people and spreadsheets save them."""

from collections.abc import Sequence

import pyarrow as pa

from tfr_ops.features.base import among, only
from tfr_ops.findings import Finding
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.columns import distinct
from tfr_ops.readers.csv.ending import cut_number_note
from tfr_ops.readers.csv.quoting import detect_layout, rows_in_quotes
from tfr_ops.readers.csv.tokens import CUT_NUMBER, HIVE_DELIMITER, CsvScanner, Dialect
from tfr_ops.readers.notation import COMMA, LIKELY_POINT, POINT, UNKNOWN, Marks
from tfr_ops.readers.text.reader import TextReader
from tfr_ops.readers.text.scanner import Layout
from tfr_ops.readers.text.stream import Text
from tfr_ops.records.arrays import whole
from tfr_ops.storage import ObjectInfo, Store


class CsvReader(TextReader):
    priority = 0
    decodes_cells = True

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """CSV is the last format tried. Reading reports a file that is not text."""
        return True

    def layout(self, key: str, text: Text) -> Layout:
        return detect_layout(key, text, self.source, self._wanted)

    def scanner(self, dialect: Dialect) -> CsvScanner:
        return CsvScanner(dialect)

    def doubts(self, text: Text, layout: Layout, place: str, record: bytes, detail: int) -> list[Finding]:
        if detail == CUT_NUMBER:
            return [cut_number_note(place)]
        return [] if self.source.multiline else rows_in_quotes(text, layout, place, record)

    def finish(self, chunk: Chunk, dialect: Dialect) -> Chunk:
        columns = zip(dialect.names, distinct(dialect.names), chunk.table.columns, strict=True)
        chunk.table = pa.table(
            {
                name: column
                for given, name, column in columns
                if given or name in self._wanted or column.null_count < len(column)
            }
        )
        if dialect.delimiter == HIVE_DELIMITER and not dialect.escape:
            cells = [_with_hives_nulls(whole(column), dialect) for column in chunk.table.columns]
            chunk.table = pa.table(cells, names=chunk.table.column_names)
        chunk.sparse = not dialect.names  # An empty file lacks no column: it has no record.
        chunk.marks = Marks(self._decimal(dialect), self.source.thousands)
        chunk.is_padded = dialect.trim
        return chunk

    def _decimal(self, dialect: Dialect) -> int:
        """The expected decimal mark. Spreadsheets write semicolons where it is a comma."""
        if self.source.decimal == "." or self.source.thousands == ",":
            return POINT
        if self.source.decimal == "," or self.source.thousands == ".":
            return COMMA
        return UNKNOWN if dialect.delimiter == ";" else LIKELY_POINT


def _with_hives_nulls(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Hive writes \\N for null, so its empty cell is an empty string."""
    texts = cells.fill_null("") if dialect.is_hive else cells
    return only(texts, ~among(texts, ["\\N"]))
