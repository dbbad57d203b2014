# Scans of handwritten digits, one folder for each. `make up` writes them from scikit-learn's copy of the UCI data.
name: digits
source:
  uri: ${TFR_OPS_DEMO_ROOT:-../../.demo/store}/raw/digits/
  format: image_folder
destination: ${TFR_OPS_DEMO_ROOT:-../../.demo/store}/datasets

transforms:
  - resize: {feature: image, size: [32, 32]}

splits: {fractions: {train: 0.8, eval: 0.2}}

airflow:
  approval: true
  tags: [demo]
