import shlex
from pathlib import Path

import kubernetes_validate
import typer
import yaml

from byzmd.cli import make_app
from byzmd.master.slices.actor import ADDRESS
from byzmd.master.slices.cluster import private_environment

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


def test_the_head_is_as_quiet_as_a_ray_of_byzmds_own_and_no_pod_can_call_out():
    items = {item["kind"]: item for item in yaml.safe_load(MANIFEST.read_text())["items"]}
    pod = items["RayCluster"]["spec"]["headGroupSpec"]["template"]
    (head,) = pod["spec"]["containers"]
    variables = {one["name"]: one.get("value") for one in head["env"]}
    with private_environment() as own:
        assert {item for item in own.items() if "USAGE" in item[0]} <= variables.items()
        (name,) = (path.name for path in Path(own["HOME"]).iterdir())
    mount = {"name": "home", "mountPath": f"{variables['HOME']}/{name}", "subPath": name}
    assert mount in head["volumeMounts"] and name in items["ConfigMap"]["data"]

    policy = items["NetworkPolicy"]["spec"]
    members, dns = policy["egress"]
    assert policy["podSelector"] == {"matchLabels": pod["metadata"]["labels"]}
    assert "Egress" in policy["policyTypes"] and {one["port"] for one in dns["ports"]} == {53}
    assert members == {"to": [{"podSelector": policy["podSelector"]}]}
