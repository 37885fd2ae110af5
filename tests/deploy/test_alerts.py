import subprocess
from pathlib import Path

import yaml

from tests.deploy.files import DEPLOY, ROOT, rules
from tests.programs import need

CASES = Path(__file__).with_name("alert_cases.yml")
ALERTS = {rule["alert"] for rule in rules() if "alert" in rule}


def promtool(*arguments):
    done = subprocess.run([need("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_accepts_its_settings_and_the_rules():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_alerts_fire_in_their_cases_and_in_no_others():
    promtool("test", "rules", CASES)


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    cases = [case for test in yaml.safe_load(CASES.read_text())["tests"] for case in test["alert_rule_test"]]
    covered = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert covered == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_the_manual_explains_each_alert():
    manual = (ROOT / "docs/metrics.md").read_text()
    assert [alert for alert in ALERTS if f"| `{alert}` |" not in manual] == []
