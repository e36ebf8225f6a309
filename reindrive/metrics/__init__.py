"""Measures of generated video that owe nothing to the judge."""
