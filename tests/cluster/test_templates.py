"""The deployment templates, read by the code that Ray's autoscaler reads them with. Nothing is launched."""

from pathlib import Path

import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config

DEPLOY = Path(__file__).parents[2] / "deploy"


def cpus_and_gpus(config):
    groups = config["available_node_types"].values()
    return [(group["resources"]["CPU"], group["resources"].get("GPU", 0)) for group in groups]


def test_ray_up_template_fits_rays_schema():
    config = yaml.safe_load((DEPLOY / "ray-up.yaml").read_text())
    validate_config(prepare_config(config))
    assert (config["auth_mode"], cpus_and_gpus(config)) == ("token", [(0, 0), (6, 0), (6, 1)])


def test_kuberay_template_gives_the_autoscaler_the_same_groups():
    cluster = yaml.safe_load((DEPLOY / "kuberay.yaml").read_text())
    cluster["metadata"]["namespace"] = "default"  # as kubectl adds it
    assert cpus_and_gpus(_derive_autoscaling_config_from_ray_cr(cluster)) == [(0, 0), (6, 0), (6, 1)]
    assert cluster["spec"]["authOptions"] == {"mode": "token"}
    assert cluster["spec"]["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
