import subprocess
import sys

import pytest

from tests.web.live import LESSONS, live

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.long
def test_schemathesis_finds_no_server_error_and_no_undescribed_reply(tmp_path):
    with live(tmp_path) as worker:
        worker.append(LESSONS)
        options = ["--checks", CHECKS, "--max-examples", "20", "--generation-deterministic", "--no-color"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{worker.url}/openapi.json", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert worker.worker.status.events > len(LESSONS)
        assert worker.client.get("/readyz").is_success
