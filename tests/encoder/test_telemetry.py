"""The encoder's libraries report nothing to their makers. No test here starts ONNX Runtime."""

import os
import subprocess
import sys

import pytest

OPT_OUTS = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK")
STAND_IN = """
import os
print("opted out:", os.environ.get("ORT_DISABLE_TELEMETRY"))
def disable_telemetry_events():
    print("events off")
"""


@pytest.mark.parametrize(
    ("imported_first", "opted_out"),
    [("sys", "1"), ("onnxruntime, huggingface_hub.constants", "None")],
    ids=["by stream-cls", "by the program around it"],
)
def test_telemetry_is_off_once_the_libraries_are_imported(tmp_path, imported_first, opted_out):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)
    program = (
        f"import {imported_first}, stream_cls.encoder.network; from huggingface_hub import constants;"
        "print('hub off:', constants.HF_HUB_DISABLE_TELEMETRY)"
    )
    variables = {name: value for name, value in os.environ.items() if name not in OPT_OUTS}
    variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    said = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    assert said.splitlines() == [f"opted out: {opted_out}", "events off", "hub off: True"]
