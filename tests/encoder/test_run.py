import json
import subprocess

import pytest

from tests.encoder.examples import MODEL
from tests.engine.streams import messy
from tests.programs import STREAM_CLS, eventually


@pytest.mark.long
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path):
    source, whole, resumed = (tmp_path / name for name in ("in.jsonl", "whole.jsonl", "resumed.jsonl"))
    lines = [json.dumps(event) + "\n" for event in messy(400)]
    settings = (f"features.encoder={MODEL}", "encoder.budget=0.5", "encoder.max_tokens=12")
    run = [*STREAM_CLS, "run", "--input", source, *(f"--set={each}" for each in settings)]
    stateful = [*run, "--output", resumed, "--state", tmp_path / "state"]

    source.write_text("".join(lines[:200]))
    subprocess.run(stateful, check=True)
    checkpointed = resumed.stat().st_size
    source.write_text("".join(lines[:400]))
    with subprocess.Popen([*stateful, "--follow", "--http", "127.0.0.1:0"]) as process:
        try:
            eventually(lambda: resumed.stat().st_size > checkpointed)
        finally:
            process.kill()
    source.write_text("".join(lines))
    subprocess.run(stateful, check=True)

    subprocess.run([*run, "--output", whole], check=True)
    assert resumed.read_bytes() == whole.read_bytes()
