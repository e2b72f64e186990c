"""Running a model on Triton Inference Server, over gRPC streams."""
