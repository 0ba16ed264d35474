"""Compose, Kubernetes and Prometheus files, through their own tools."""

import itertools
import json
import os
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from motserve.app.settings import Settings, read_settings
from motserve_client.watcher import DEFAULT_PORT
from motserve_client.watcher.config.site_file import parse_site
from tests.support.programs import needs, run
from tests.support.servers import ROOT
from tests.support.stack import DEPLOY, make_secrets

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
KUBERNETES_VERSIONS = ("1.30", "1.33")  # The first has `preStop.sleep`.
MONITORING = DEPLOY / "monitoring"


def as_settings(variables):
    """MOTSERVE_* variables by their settings' names. The server would pass over a misspelt one in silence."""
    given = {name.removeprefix("MOTSERVE_").lower(): value for name, value in variables.items()}
    assert given.keys() <= Settings.model_fields.keys()
    return given


def compose_services(*flags):
    return json.loads(run("docker-compose", *flags, "config", "--format", "json"))["services"]


def manifests(folder):
    return {item["kind"]: item for item in yaml.safe_load_all(run("kustomize", "build", DEPLOY / folder))}


@needs("docker-compose")
@pytest.mark.parametrize(
    ("flags", "device"), [((), "gpu"), (("--profile", "gpu"), "gpu"), (("--profile", "cpu"), "cpu")]
)
def test_compose_opens_only_the_proxy_to_other_hosts(flags, device):
    services = compose_services(*flags)
    assert services.keys() == {device, "proxy", "prometheus", "grafana"}
    ports = [(name, port) for name, service in services.items() for port in service.get("ports", [])]
    assert [name for name, port in ports if port.get("host_ip") != "127.0.0.1"] == ["proxy"]
    assert all(service["read_only"] for service in services.values())
    mounts = [mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert all((ROOT / mount["source"]).exists() and mount["read_only"] for mount in mounts)

    replica = services[device]
    assert (replica["image"], replica["build"]["target"]) == (f"motserve:{VERSION}-{device}", device)
    assert as_settings(replica["environment"])["token_file"] == replica["secrets"][0]["target"]
    assert ("reservations" in replica["deploy"].get("resources", {})) == (device == "gpu")
    job, _watchers = yaml.safe_load((MONITORING / "prometheus.yml").read_text())["scrape_configs"]
    (discovery,) = job["dns_sd_configs"]
    assert discovery["names"] == replica["networks"]["inside"]["aliases"]
    assert discovery["port"] == read_settings().metrics_port


@needs("openssl")
def test_secrets_are_made_once_for_the_names_given_and_kept_from_other_users(tmp_path):
    with pytest.raises(AssertionError, match="cannot make a certificate"):
        make_secrets(tmp_path, "10.0.0.999")
    secrets = make_secrets(tmp_path, "tracker.example", "127.0.0.9")
    first = {file.name: file.read_bytes() for file in secrets.iterdir()}
    assert first.keys() == yaml.safe_load((ROOT / "docker-compose.yml").read_text())["secrets"].keys()
    assert secrets.stat().st_mode & 0o777 == 0o700
    assert "DNS:tracker.example, IP Address:127.0.0.9" in run("openssl", "x509", "-text", "-in", secrets / "tls.crt")
    assert {file.name: file.read_bytes() for file in make_secrets(tmp_path).iterdir()} == first


@needs("docker-compose", "openssl")
def test_up_makes_the_secrets_and_gives_compose_the_profile(tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets", "site"))
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    # With no engine to start them, this `docker` lists the services that Compose would start.
    (tmp_path / "docker").write_text("#!/bin/sh\nwords=$*\nexec docker-${words% up *} config --services\n")
    (tmp_path / "docker").chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def started():
        return {"cpu", "gpu", "watcher"} & set(run(tmp_path / "deploy/up.sh", "cpu", env=variables).splitlines())

    assert started() == {"cpu"}
    (tmp_path / "deploy/site").mkdir()
    shutil.copy(DEPLOY / "site.example.toml", tmp_path / "deploy/site/site.toml")
    assert started() == {"cpu", "watcher"}
    assert (tmp_path / "deploy/secrets/token").read_text().strip()
    assert subprocess.run([tmp_path / "deploy/up.sh"], env=variables, capture_output=True).returncode == 2


@needs("kustomize")
@pytest.mark.parametrize("folder", ["base", "cpu"])
def test_the_manifests_fit_kubernetes_schemas(folder):
    built = manifests(folder)
    built_in = [item for item in built.values() if not item["apiVersion"].startswith("monitoring.coreos.com/")]
    assert len(built) - len(built_in) == 2
    for version in KUBERNETES_VERSIONS:
        for item in built_in:
            kubernetes_validate.validate(item, version, strict=True)
    built["Deployment"]["spec"]["template"]["spec"]["misspelt"] = True
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(built["Deployment"], KUBERNETES_VERSIONS[0], strict=True)


@needs("kustomize", "openssl")
@pytest.mark.parametrize(("folder", "device", "runtime"), [("base", "gpu", "tensorrt"), ("cpu", "cpu", "cpu")])
def test_a_pod_has_valid_settings_its_device_and_time_to_start_and_drain(folder, device, runtime, tmp_path):
    deployment = manifests(folder)["Deployment"]["spec"]
    pod = deployment["template"]["spec"]
    (container,) = pod["containers"]
    secrets = str(make_secrets(tmp_path))
    variables = {entry["name"]: entry["value"].replace("/etc/motserve", secrets) for entry in container["env"]}
    settings = read_settings(**as_settings(variables))
    assert (settings.runtime, container["image"]) == (runtime, f"motserve:{VERSION}-{device}")
    assert ("nvidia.com/gpu.shared" in container["resources"]["limits"]) == (device == "gpu")
    assert settings.tokens and settings.tls_key.exists() and not settings.insecure
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"grpc": settings.port, "metrics": settings.metrics_port}
    stopping_seconds = container["lifecycle"]["preStop"]["sleep"]["seconds"] + settings.drain_seconds
    assert pod["terminationGracePeriodSeconds"] > stopping_seconds
    probe = container["startupProbe"]
    assert deployment["progressDeadlineSeconds"] > probe["periodSeconds"] * probe["failureThreshold"]


@needs("kustomize")
def test_kubernetes_has_the_current_rules_and_they_record_what_the_autoscaler_reads():
    built = manifests("base")
    rules = yaml.safe_load((MONITORING / "rules.yml").read_text())
    assert built["PrometheusRule"]["spec"] == rules, "run deploy/monitoring/wrap-rules.sh"
    recorded = {rule["record"] for group in rules["groups"] for rule in group["rules"] if "record" in rule}
    metrics = manifests("cpu")["HorizontalPodAutoscaler"]["spec"]["metrics"]
    read = {metric["pods"]["metric"]["name"] for metric in metrics if metric["type"] == "Pods"}
    assert read == {name.replace("motserve:", "motserve_") for name in recorded}
    labels = built["Deployment"]["spec"]["template"]["metadata"]["labels"]
    monitor = built["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"] == built["Service"]["spec"]["selector"] == labels
    assert labels[monitor["jobLabel"]] == "motserve"


def example_site(text, monkeypatch):
    """Its settings, and the secrets that it reads."""
    monkeypatch.setenv("DOOR_PASSWORD", "secret")
    site = parse_site(text, DEPLOY / "site.toml")
    files = site.token_file, site.ca_certificate, site.page.token_file, site.page.tls_certificate, site.page.tls_key
    return site, set(filter(None, files))


@needs("docker-compose", "openssl")
def test_composes_watcher_has_what_its_example_site_names(monkeypatch, tmp_path):
    services = compose_services("--profile", "cpu", "--profile", "watch")
    watcher, (site, files) = services["watcher"], example_site((DEPLOY / "site.example.toml").read_text(), monkeypatch)
    assert {secret["target"] for secret in watcher["secrets"]} == set(map(str, files))
    assert [(port["host_ip"], port["target"]) for port in watcher["ports"]] == [("127.0.0.1", DEFAULT_PORT)]
    host = site.server.partition(":")[0]
    assert watcher["networks"].keys() <= services[host]["networks"].keys() & services["prometheus"]["networks"].keys()
    assert "does match" in run("openssl", "x509", "-checkhost", host, "-in", make_secrets(tmp_path) / "tls.crt")
    _replicas, job = yaml.safe_load((MONITORING / "prometheus.yml").read_text())["scrape_configs"]
    assert job["authorization"]["credentials_file"] == services["prometheus"]["secrets"][0]["target"]
    assert (job["dns_sd_configs"][0]["names"], job["dns_sd_configs"][0]["port"]) == (["watcher"], DEFAULT_PORT)


@needs("kustomize")
def test_the_watchers_pod_fits_the_schemas_and_keeps_its_state_on_a_volume(monkeypatch):
    built = manifests("watcher")
    for version, kind in itertools.product(KUBERNETES_VERSIONS, built.keys() - {"PodMonitor"}):
        kubernetes_validate.validate(built[kind], version, strict=True)
    site, files = example_site(built["ConfigMap"]["data"]["site.toml"], monkeypatch)
    stateful = built["StatefulSet"]["spec"]
    (container,) = stateful["template"]["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert {str(file.parent) for file in files} == {mounts["secrets"]}
    assert site.state.is_relative_to(mounts[stateful["volumeClaimTemplates"][0]["metadata"]["name"]])
    assert container["args"] == ["watch", f"{mounts['site']}/site.toml"]
    assert (container["image"], container["ports"][0]["containerPort"]) == (f"motserve:{VERSION}-cpu", DEFAULT_PORT)
    assert built["PodMonitor"]["spec"]["selector"]["matchLabels"] == stateful["template"]["metadata"]["labels"]


@needs("promtool")
def test_promtool_passes_the_configuration_and_the_rules_tests(tmp_path):
    (tmp_path / "page-token").touch()
    configuration = shutil.copytree(MONITORING, tmp_path / "monitoring") / "prometheus.yml"
    configuration.write_text(configuration.read_text().replace("/run/secrets", str(tmp_path)))
    assert "rules found" in run("promtool", "check", "config", configuration)
    assert "SUCCESS" in run("promtool", "test", "rules", MONITORING / "rules-test.yml")
