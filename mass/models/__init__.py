"""The one registered model, its architectures, and padded views of it."""
