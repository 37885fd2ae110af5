"""Each way to deploy gives the Hugging Face client a cache in a place that the worker may write."""

import re
from pathlib import Path

from tests.deploy.files import DEPLOY, compose_worker, pod


def cache_in(name):
    return Path(re.search(r"^(?:ENV|Environment).*\bHF_HOME=(\S+)", (DEPLOY / name).read_text(), re.M)[1])


def test_the_image_needs_only_its_temporary_folder():
    assert cache_in("Dockerfile").parent == Path("/tmp")


def test_the_unit_uses_the_cache_folder_that_systemd_makes():
    unit = "systemd/stream-cls.service"
    [folder] = re.findall("^CacheDirectory=(.*)", (DEPLOY / unit).read_text(), re.M)
    assert cache_in(unit).parent == Path("/var/cache", folder)


def test_compose_and_kubernetes_keep_it_on_the_volume():
    worker = compose_worker()
    assert Path(worker["environment"]["HF_HOME"]).is_relative_to(*worker["volumes"])
    [worker] = pod()["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in worker["volumeMounts"]}
    variables = {each["name"]: each["value"] for each in worker["env"]}
    assert Path(variables["HF_HOME"]).is_relative_to(mounts["state"])
