"""The Kubernetes manifests fill one GPU before they ask for another."""

import shutil

import kubernetes_validate
import yaml

from tests.support.programs import needs, run
from tests.support.stack import DEPLOY

# From docs/measurements/sizing.md: past this, a replica's frames wait for Python's lock.
MAX_CORES_A_REPLICA = 2
MIN_CORES_A_GPU = 12

pytestmark = needs("kustomize")


def build(folder):
    built = {item["kind"]: item for item in yaml.safe_load_all(run("kustomize", "build", folder))}
    return built, built["Deployment"]["spec"]["template"]["spec"], built["HorizontalPodAutoscaler"]["spec"]


def test_replicas_fill_one_gpu_and_share_a_cache():
    built, pod, scaling = build(DEPLOY / "base")
    slicing = yaml.safe_load((DEPLOY / "base/device-plugin.yaml").read_text())["sharing"]["timeSlicing"]
    (gpu,), (container,) = slicing["resources"], pod["containers"]
    assert slicing["renameByDefault"] and container["resources"]["limits"][f"{gpu['name']}.shared"] == 1
    assert scaling["maxReplicas"] == gpu["replicas"]
    (target,) = (metric["resource"]["target"] for metric in scaling["metrics"] if metric["type"] == "Resource")
    cores_before_scaling = int(container["resources"]["requests"]["cpu"]) * target["averageUtilization"] / 100
    assert gpu["replicas"] * cores_before_scaling >= MIN_CORES_A_GPU
    assert cores_before_scaling <= MAX_CORES_A_REPLICA
    (cache,) = (volume for volume in pod["volumes"] if volume["name"] == "cache")
    assert cache["persistentVolumeClaim"]["claimName"] == built["PersistentVolumeClaim"]["metadata"]["name"]
    assert list(pod["affinity"]["podAffinity"]) == ["requiredDuringSchedulingIgnoredDuringExecution"]


def test_the_components_add_a_runtime_class_and_more_nodes(tmp_path):
    base = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets")) / "base"
    run("kustomize", "edit", "add", "component", "components/runtime-class", "components/many-nodes", cwd=base)
    built, pod, scaling = build(base)
    assert pod["runtimeClassName"] == "nvidia"
    assert list(pod["affinity"]["podAffinity"]) == ["preferredDuringSchedulingIgnoredDuringExecution"]
    assert built["PersistentVolumeClaim"]["spec"]["accessModes"] == ["ReadWriteMany"]
    assert scaling["maxReplicas"] > 8
    kubernetes_validate.validate(built["Deployment"], "1.30", strict=True)


def test_cpu_replicas_spread_over_nodes_and_need_no_volume():
    built, pod, scaling = build(DEPLOY / "cpu")
    assert "PersistentVolumeClaim" not in built and "affinity" not in pod and pod["topologySpreadConstraints"]
    assert {"name": "cache", "emptyDir": {}} in pod["volumes"]
    assert scaling["maxReplicas"] == 16
