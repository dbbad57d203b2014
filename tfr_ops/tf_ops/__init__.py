"""Casts and SQL as TensorFlow ops, from which each transform builds its own form. Importing any loads TensorFlow."""
