import shlex
from pathlib import Path

import kubernetes_validate
import typer
import yaml

from byzmd.cli import make_app
from byzmd.master.slices.actor import ADDRESS

MANIFEST = Path(__file__).parents[3] / "deploy/kubernetes/slices.yaml"


def test_the_kuberay_manifest_is_valid_and_opens_only_the_ports_that_workers_need():
    items = {item["kind"]: item for item in yaml.safe_load(MANIFEST.read_text())["items"]}
    ray = items.pop("RayCluster")["spec"]
    (group,) = ray["workerGroupSpecs"]
    pods = [
        {"apiVersion": "v1", "kind": "Pod"} | one["template"]
        for one in (ray["headGroupSpec"], group)
    ]
    for item in *items.values(), *pods:
        item["metadata"].setdefault("name", "pod")
        assert kubernetes_validate.validate(item, "1.33", strict=True) == "1.33"

    line = items["Job"]["spec"]["template"]["spec"]["containers"][0]["command"][-1]
    words = shlex.split(line.partition("byzmd master")[2])
    master = typer.main.get_command(make_app()).commands["master"].make_context("master", words)
    variables = {one["name"]: one for one in group["template"]["spec"]["containers"][0]["env"]}
    first = int(variables[ADDRESS]["value"].rpartition(":")[2])
    assert items["NetworkPolicy"]["spec"]["ingress"][1] == {
        "ports": [{"port": 50051}, {"port": first, "endPort": first + master.params["slices"] - 1}]
    }
