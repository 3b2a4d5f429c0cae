"""What a build says of terms, and default bundles that an upgrade has left behind."""

import json
import shutil
from dataclasses import replace

import pytest

from saytrack import Bundle, Error
from saytrack.calib.ranges import default_terms
from saytrack.export.options import BuildOptions
from saytrack.export.terms import KNOWN_DETECTORS, SAMPLE_TERMS, describe_terms
from saytrack.models.head import SHIPPED_WEIGHTS, read_header, weights_path
from saytrack.runtime.bundle import default_bundle_path, needs_building
from saytrack.runtime.manifest import (
    Source,
    read_manifest,
    shipped_weights_checksum,
    write_manifest,
)


def limits(*terms):
    lines = describe_terms(Source("part", "name", each) for each in terms)
    return [line.partition(":")[0] for line in lines[len(terms) :]]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("AGPL-3.0 License", ["COPYLEFT"]),
        ("cc-by-sa-4.0", ["COPYLEFT"]),
        ("cc-by-nc-4.0", ["NOT FOR COMMERCIAL USE"]),
        ("CC BY-NC-SA 3.0", ["NOT FOR COMMERCIAL USE", "COPYLEFT"]),
        ("other", ["TERMS UNKNOWN"]),
        ("MIT, Acme Inc, USA", []),
    ],
)
def test_limits_are_spelt_out(terms, expected):
    assert limits(terms) == expected


def test_only_the_kitti_head_limits_a_bundle_of_default_parts():
    heads = {x: read_header(weights_path(x))["card"]["terms"] for x in SHIPPED_WEIGHTS}
    assert "NOT FOR COMMERCIAL USE" in limits(heads.pop("kitti"))
    assert not limits(*heads.values(), *KNOWN_DETECTORS.values(), default_terms(), SAMPLE_TERMS)


def test_the_default_build_records_every_part(cpu_bundle):
    manifest = read_manifest(cpu_bundle)
    roles = {"detector", "language model", "head", "gate's frames", "INT8 ranges"}
    assert {source.role for source in manifest.sources} == roles
    assert (manifest.shipped_weights, manifest.customised) == (shipped_weights_checksum(), False)
    assert BuildOptions(weights="commercial").customised


@pytest.fixture
def default(random_bundle, tmp_path, monkeypatch):
    """Puts a bundle in the default place, with changes to its manifest."""
    monkeypatch.setenv("SAYTRACK_CACHE", str(tmp_path))
    assert needs_building(default_bundle_path())

    def place(**changes):
        path = shutil.copytree(random_bundle, default_bundle_path())
        changes = {"shipped_weights": shipped_weights_checksum()} | changes
        write_manifest(path, replace(read_manifest(path), **changes))
        return path

    return place


@pytest.mark.parametrize("changes", [{}, {"shipped_weights": None, "customised": True}])
def test_a_current_default_is_left_alone(default, changes):
    assert not needs_building(default(**changes))
    assert Bundle().manifest.preset == "road"


@pytest.mark.parametrize("customised", [False, True])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"shipped_weights": "old"}, "other weights"), ({"token_shapes": (7, 32)}, "other tokens")],
)
def test_an_old_default_is_refused_and_replaced_unless_it_had_flags(
    default, changes, cause, customised
):
    assert needs_building(default(**changes, customised=customised)) != customised
    with pytest.raises(Error, match=f"{cause}.*python -m export build-engine"):
        Bundle()


def test_a_bundle_elsewhere_keeps_its_old_weights(default, tmp_path):
    assert Bundle(default(shipped_weights="old").rename(tmp_path / "mine")).manifest.labels


def test_an_old_format_is_replaced_and_damage_is_not(default):
    path = default()
    (path / "manifest.json").write_text(json.dumps({"saytrack_bundle": 1}))
    assert needs_building(path)
    (path / "manifest.json").write_text("{")
    assert not needs_building(path)
