"""fairseq tasks: one base task, and thin named ones that say which steps to take."""
