"""Models of Hugging Face Transformers, read and written without that library. Both ways use one table a family."""
