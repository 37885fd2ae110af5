"""A frozen sentence encoder with an online head, mixed with the word model. Imported only when it is on."""

import os

# ONNX Runtime reports to its maker as soon as it is imported. Any import of this package passes here first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
