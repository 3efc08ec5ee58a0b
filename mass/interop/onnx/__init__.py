"""Fine-tuned models for onnxruntime."""
