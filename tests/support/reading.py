"""Reading a source as convert does, without the other stages."""

from typing import NamedTuple

from tfr_ops.findings import Finding, Reject
from tfr_ops.readers import detect_format, reader_class
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.conform import conform
from tfr_ops.readers.listing.files import Listing
from tfr_ops.spec import load_spec


class Read(NamedTuple):
    rows: list[dict]
    rejects: list[Reject]
    findings: list[Finding]

    @property
    def clean(self):
        assert (self.rejects, self.findings) == ([], [])
        return self.rows

    @property
    def faults(self):
        return [(reject.line, reject.reason) for reject in self.rejects]


def read(folder, files, features, **source):
    """`files` is the content of one file, or that of each by its name."""
    for name, data in (files if isinstance(files, dict) else {"data": files}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    spec = load_spec({"name": "x", "source": {"uri": str(folder), **source}, "destination": "x", "features": features})
    listing, result = Listing(spec.source.uri), Read([], [], [])
    objects = listing.objects("")
    reader = reader_class(spec.source.format or detect_format(listing.store, objects))(
        listing.store, spec.source, spec.features
    )
    for chunk in reader.read(list(reader.plan(objects))):
        assert isinstance(chunk, Chunk), "a file that is cut needs a whole run"
        [conformed] = conform(chunk, reader)
        result.rows.extend(conformed.table.to_pylist())
        result.rejects.extend(sorted(chunk.rejects + conformed.rejects, key=lambda it: (it.file, it.line or 0)))
        result.findings.extend(chunk.findings + conformed.findings)
    return result


def optional(kind, **more):
    return {"type": kind, "optional": True, **more}
