import os
from pathlib import Path
from zipfile import ZipFile

import pytest

from stocktune.cluster import bundle
from stocktune.errors import InputError
from stocktune.market.reading.sources import list_sources
from stocktune.spec import load_spec


def test_the_job_gets_the_same_spec_with_its_local_inputs(tmp_path):
    (tmp_path / "bars" / "venv").mkdir(parents=True)
    (tmp_path / "bars" / ".gitignore").write_text("*")
    (tmp_path / "bars" / "venv" / "600000.csv").write_text("prices")
    (tmp_path / "mine.py").write_text("FAMILIES = []")
    spec = load_spec(
        {
            "data": {"columns": {"close": '收盘"; $(ls)'}},
            "spaces": {"mlp": {"rate": {"low": 1e-4, "high": 0.1}}},
        },
        out="s3://bucket/run",
        bars=tmp_path / "bars",
        sectors="/on/the/cluster.csv",
        options="s3://bucket/options.csv",
        plugins=[str(tmp_path / "mine.py"), "installed.module"],
        test="2019-01-01",
        time="1h",
        address="http://head:8265",
    )
    notes = bundle.write_bundle(spec, tmp_path / "job.zip")
    job = tmp_path / "job"
    ZipFile(tmp_path / "job.zip").extractall(job)

    assert load_spec(job / bundle.SPEC_FILE) == load_spec(
        spec,
        bars=job / "data/bars/bars",
        plugins=[job / "plugins/0/mine.py", "installed.module"],
        address="auto",
    )
    assert (job / "data/bars/bars/venv/600000.csv").read_text() == "prices"
    assert (job / "plugins/0/mine.py").read_text() == "FAMILIES = []"
    assert ["uploaded" in notes[0], "head node" in notes[1]] == [True, True]


def test_the_limit_is_on_the_compressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "LARGEST_BUNDLE_BYTES", 10_000)
    spec = load_spec(bars=tmp_path / "bars.csv")
    (tmp_path / "bars.csv").write_bytes(b"0" * 50_000)
    bundle.write_bundle(spec, tmp_path / "job.zip")
    (tmp_path / "bars.csv").write_bytes(os.urandom(11_000))
    with pytest.raises(InputError, match="Put it in a bucket"):
        bundle.write_bundle(spec, tmp_path / "job.zip")


def test_a_pattern_a_linked_folder_and_a_plugin_package_travel(tmp_path, monkeypatch):
    names = [
        "in/a_files/prices.csv",
        "in/b_files/prices.csv",
        "in/b_files/other.csv",
        "elsewhere/sectors.csv",
    ]
    for name in [*names, "code/mine/__init__.py", "code/mine/deep/families.py", "code/alone.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "sectors").mkdir()
    (tmp_path / "sectors/linked").symlink_to(tmp_path / "elsewhere")
    monkeypatch.syspath_prepend(tmp_path / "code")
    plugins = ("mine.deep.families", "alone", "numpy.linalg")
    spec = load_spec(bars=tmp_path / "in/*_files/prices.csv", sectors=tmp_path / "sectors", plugins=plugins)
    bundle.write_bundle(spec, tmp_path / "job.zip")
    with ZipFile(tmp_path / "job.zip") as archive:
        archive.extractall(tmp_path / "job")
        code = {name for name in archive.namelist() if name.endswith(".py")}

    sent = load_spec(tmp_path / "job" / bundle.SPEC_FILE)
    sources = list_sources(sent.data.bars) + list_sources(sent.data.sectors)
    assert [Path(source.name).read_text() for source in sources] == [*names[:2], names[3]]
    assert (code, sent.search.plugins) == ({"mine/__init__.py", "mine/deep/families.py", "alone.py"}, plugins)
