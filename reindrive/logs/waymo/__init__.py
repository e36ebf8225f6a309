"""The Waymo Open Dataset's perception segments, as v1 TFRecords or v2 parquet, without TensorFlow."""
