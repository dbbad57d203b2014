"""Import this before `keras.models.load_model`, so that Keras knows the preprocessing layer. It loads TensorFlow."""

from tfr_ops.serving.graph.layer import PreprocessingLayer

__all__ = ["PreprocessingLayer"]
