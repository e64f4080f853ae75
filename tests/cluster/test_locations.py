import sys

import pytest

from stocktune.errors import InputError
from stocktune.locations import filesystem, redacted
from tests.cluster.testbed import Machine
from tests.cluster.tracing import addresses_in, traced


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("s3://key:secret@bucket/run", "s3://bucket/run"),
        ("s3://key:sec/r@et@bucket/run?region=x", "s3://bucket/run"),
        ("abfs://box@account.example/run?sig=secret", "abfs://box@account.example/run"),
        ("s3://bucket/a@b", "s3://bucket/a@b"),
        ("runs/what?", "runs/what?"),
    ],
)
def test_redacted(uri, shown):
    assert redacted(uri) == shown


@pytest.mark.parametrize("uri", ["s4://key:hunter2@bucket/run", "s3://key:hunter2@bucket/run?regoin=x"])
def test_a_bad_uri_is_an_input_error_without_its_secret(uri, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    with pytest.raises(InputError, match="://bucket/run: cannot open") as failure:
        filesystem(uri)
    assert "hunter2" not in str(failure.value)


def test_the_uri_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    storage, path = filesystem("s3://bucket/run")
    assert (storage.region, path) == ("eu-west-1", "bucket/run")
    assert filesystem("s3://bucket/run?region=ap-east-1")[0].region == "ap-east-1"


def test_s3_without_credentials_asks_only_its_endpoint():
    script = "from stocktune.locations import filesystem as f; s, p = f('s3://bucket/run'); s.get_file_info(p)"
    with Machine() as machine:
        del machine.environment["AWS_EC2_METADATA_DISABLED"]
        endpoint = {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
        machine.run(*traced(), sys.executable, "-c", script, env=endpoint, check=False)
        assert addresses_in(machine) == {"127.0.0.1"}
