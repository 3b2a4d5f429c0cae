"""Trained model -> ONNX -> engine -> bundle."""
