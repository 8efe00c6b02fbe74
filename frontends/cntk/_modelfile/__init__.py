"""Models in CNTK's own format, and as ONNX."""
