"""Reads the files in deploy/."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def compose_worker():
    return read_yaml("compose.yaml")["services"]["worker"]


def pod():
    return read_yaml("kubernetes/statefulset.yaml")["spec"]["template"]["spec"]


def rules():
    return [rule for group in read_yaml("prometheus/alerts.yml")["groups"] for rule in group["rules"]]


def dashboard():
    return json.loads((DEPLOY / "grafana/dashboard.json").read_text())
