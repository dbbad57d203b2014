"""The other side of `benchmarks.transform`, with TFXIO and Arrow batches as TensorFlow Transform's guide advises."""

import sys

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.public import tfxio

TYPES = {"row": tf.int64, "fare": tf.float32, "tips": tf.float32, "trip_miles": tf.float32}
TYPES |= {"company": tf.string, "payment_type": tf.string}


def preprocess(inputs):
    return {
        "row": inputs["row"],
        "fare": tft.scale_to_z_score(inputs["fare"]),
        "tips": tft.scale_to_0_1(inputs["tips"]),
        "trip_miles": tft.bucketize(inputs["trip_miles"], 10),
        "company": tft.compute_and_apply_vocabulary(inputs["company"]),
        "payment_type": tft.hash_strings(inputs["payment_type"], 1000),
    }


if __name__ == "__main__":
    source, folder = sys.argv[1:]
    schema = tft.DatasetMetadata.from_feature_spec(
        {name: tf.io.FixedLenFeature([], TYPES[name]) for name in TYPES}
    ).schema
    csv = tfxio.CsvTFXIO(source, list(TYPES), skip_header_lines=1, schema=schema)
    with beam.Pipeline(runner=FnApiRunner()) as pipeline, tft_beam.Context(temp_dir=f"{folder}/work"):
        raw = pipeline | csv.BeamSource(), csv.TensorAdapterConfig()
        transformed, _ = raw | tft_beam.AnalyzeAndTransformDataset(preprocess, output_record_batches=True)
        examples = transformed | tft_beam.EncodeTransformedDataset()
        _ = examples | beam.io.WriteToTFRecord(f"{folder}/theirs", shard_name_template="")
