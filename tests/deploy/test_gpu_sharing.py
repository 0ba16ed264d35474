"""The Kubernetes manifests fill one GPU before they ask for another."""

import shutil

import kubernetes_validate
import pytest
import yaml

from tests.support.programs import needs, run
from tests.support.stack import DEPLOY

# From docs/measurements/sizing.md: past this, a replica's frames wait for Python's lock.
MAX_CORES_A_REPLICA = 2
MIN_CORES_A_GPU = 12
CORES_OF_THE_NODES_OWN_PODS = 0.75

pytestmark = needs("kustomize")


def build(folder):
    built = {item["kind"]: item for item in yaml.safe_load_all(run("kustomize", "build", folder))}
    return built, built["Deployment"]["spec"]["template"]["spec"], built["HorizontalPodAutoscaler"]["spec"]


def cores(quantity):
    return int(quantity[:-1]) / 1000 if quantity.endswith("m") else int(quantity)


def cores_before_scaling(scaling):
    (target,) = (metric["resource"]["target"] for metric in scaling["metrics"] if metric["type"] == "Resource")
    return cores(target["averageValue"])


@pytest.mark.parametrize(("file", "way"), [("device-plugin.yaml", "timeSlicing"), ("device-plugin-mps.yaml", "mps")])
def test_replicas_fill_one_gpu_and_share_a_cache(file, way):
    built, pod, scaling = build(DEPLOY / "base")
    sharing = yaml.safe_load((DEPLOY / "base" / file).read_text())["sharing"][way]
    (gpu,), (container,) = sharing["resources"], pod["containers"]
    assert sharing["renameByDefault"] and container["resources"]["limits"][f"{gpu['name']}.shared"] == 1
    assert scaling["maxReplicas"] == gpu["replicas"]
    assert gpu["replicas"] * cores_before_scaling(scaling) >= MIN_CORES_A_GPU
    assert cores_before_scaling(scaling) <= MAX_CORES_A_REPLICA
    (cache,) = (volume for volume in pod["volumes"] if volume["name"] == "cache")
    assert cache["persistentVolumeClaim"]["claimName"] == built["PersistentVolumeClaim"]["metadata"]["name"]
    assert list(pod["affinity"]["podAffinity"]) == ["requiredDuringSchedulingIgnoredDuringExecution"]


@pytest.mark.parametrize("folder", ["base", "cpu"])
def test_the_fewest_replicas_fit_a_node_of_4_vcpus_and_can_scale_from_it(folder):
    _, pod, scaling = build(DEPLOY / folder)
    request = cores(pod["containers"][0]["resources"]["requests"]["cpu"])
    assert scaling["minReplicas"] * request <= 4 - CORES_OF_THE_NODES_OWN_PODS
    assert cores_before_scaling(scaling) < request  # On a full node, a replica gets no more than its request.


@pytest.mark.parametrize(("folder", "scales"), [("base", False), ("cpu", True)])
def test_a_busy_detector_adds_replicas_only_where_they_do_not_share_it(folder, scales):
    _, _, scaling = build(DEPLOY / folder)
    names = [metric["pods"]["metric"]["name"] for metric in scaling["metrics"] if metric["type"] == "Pods"]
    assert ("motserve_detector_load" in names) == scales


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
