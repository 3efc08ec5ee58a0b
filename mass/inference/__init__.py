"""Running a trained model without fairseq: the model folder, and what `mass.load()` returns."""
