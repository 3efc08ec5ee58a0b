"""`mass train`: chooses flags for fairseq-train, runs it, and keeps the model folder up to date."""
