"""The policy file and its runtime, controllers, training and evaluation. No ROS."""

import os

# Disable ONNX Runtime's telemetry, which reports each loaded model to Microsoft from a thread that
# delays process exit. The variable is read once, so set it before onnxruntime is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
