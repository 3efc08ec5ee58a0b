"""Raw text to a data folder, in three passes over the files: measure, learn from a sample, binarize."""
