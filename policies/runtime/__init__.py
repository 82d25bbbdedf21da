"""The ONNX policy file, the controller protocol and the step scheduler. Imports no torch."""
