"""`reindrive evaluate`: the metrics of a model or adapter, on scenarios and on the paper's two protocols."""
