"""What lies on disk: binarized corpora and the data folder around them."""
