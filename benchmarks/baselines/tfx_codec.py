"""The C++ encoder and decoder of tfx_bsl. `benchmarks.codec` calls these functions in stock TFDV's environment."""

import time

import pyarrow as pa
from tfx_bsl.cc.tfx_bsl_extension import coders

ENCODER = coders.RecordBatchToExamplesEncoder()
DECODER = coders.ExamplesToRecordBatchDecoder()


def encode(stream):
    """The records for the batch in an Arrow stream, and the CPU seconds of encoding alone."""
    batch = pa.ipc.open_stream(stream).read_next_batch()
    began = time.process_time()
    records = ENCODER.Encode(batch)
    return records, time.process_time() - began


def decode(records):
    """The records as an Arrow stream, and the CPU seconds of decoding alone."""
    began = time.process_time()
    batch = DECODER.DecodeBatch(records)
    seconds = time.process_time() - began
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return stream.getvalue().to_pybytes(), seconds
