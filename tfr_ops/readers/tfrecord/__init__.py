"""TFRecord files from any writer."""
