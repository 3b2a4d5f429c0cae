"""Loading a bundle: the default one, damage of every kind, laziness and threads."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from tokenizers import Tokenizer

from saytrack import Bundle, Error
from saytrack.runtime.bundle import default_bundle_path
from saytrack.runtime.gate import Reference
from saytrack.runtime.manifest import write_manifest
from saytrack.runtime.reader import TOKENIZER


@pytest.fixture
def copy(cpu_bundle, tmp_path):
    """Links to the bundle's files. `rewrite` changes one without touching the original."""
    yield shutil.copytree(cpu_bundle, tmp_path / "a copy", copy_function=os.link)
    shutil.rmtree(tmp_path / "a copy", ignore_errors=True)  # onnx refuses a file with two names


def rewrite(path, change):
    content = path.read_bytes()
    path.unlink()
    if change:
        path.write_bytes(change(content))


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def test_the_default_bundle_is_in_the_cache(cpu_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("SAYTRACK_CACHE", str(tmp_path))
    with pytest.raises(Error, match=r"build it: python -m export build-engine$"):
        Bundle()
    default_bundle_path().parent.mkdir()
    default_bundle_path().symlink_to(cpu_bundle.absolute())
    assert Bundle().path.is_relative_to(tmp_path)
    assert Bundle().manifest == Bundle(str(cpu_bundle)).manifest
    with pytest.raises(FrozenInstanceError):
        Bundle().manifest.queries = 1


def test_a_path_that_is_no_bundle(tmp_path):
    with pytest.raises(Error, match="there is no bundle at"):
        Bundle(tmp_path / "absent")
    with pytest.raises(Error, match=r"has no manifest\.json"):
        Bundle(tmp_path)
    for foreign in ("[]", '{"name": "a web app"}'):
        (tmp_path / "manifest.json").write_text(foreign)
        for path in (tmp_path, tmp_path / "manifest.json"):
            with pytest.raises(Error, match="is not a bundle"):
                Bundle(path)


@pytest.mark.parametrize("name", ["detector.weights", "text.onnx", "tokenizer.json"])
@pytest.mark.parametrize("change", [None, flip_a_bit, lambda content: content[:-1]])
def test_a_damaged_file_is_named(copy, name, change):
    rewrite(copy / name, change)
    with pytest.raises(Error, match=f"is damaged: .*{name}.* -o '{copy}'$") as caught:
        Bundle(copy)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: b"", "is unreadable"),
        (lambda content: b"\xff" + content, "is unreadable"),
        (lambda content: content[:-40], "is unreadable"),
        (lambda content: content.replace(b'"queries": 100', b'"queries": 900'), "checksum"),
        (lambda content: content.replace(b'"labels"', b'"lapels"'), "checksum"),
        (lambda content: content.replace(b'_bundle": ', b'_bundle": 7'), "has format 7"),
    ],
)
def test_a_damaged_manifest_is_refused(copy, change, cause):
    rewrite(copy / "manifest.json", change)
    with pytest.raises(Error, match=cause):
        Bundle(copy)


def test_scoring_never_loads_the_detector(copy):
    manifest = Bundle(copy).manifest
    rewrite(copy / "detector.onnx", lambda content: b"no graph")
    rewrite(copy / "manifest.json", None)
    write_manifest(copy, manifest)
    engines, reference = Bundle(copy).engines, Reference.load(copy)
    case = reference.head[-1]
    np.testing.assert_allclose(engines.score(*case[:3], reference.prompts), case.logits, atol=1e-4)
    with pytest.raises(Error, match=r"ONNX Runtime cannot load .*detector\.onnx"):
        engines.detect(reference.detector[0].image)


def test_threads_share_one_set_of_engines(cpu_bundle):
    bundle = Bundle(cpu_bundle)
    images = [case.image for case in Reference.load(cpu_bundle).detector[-4:]]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: (bundle.engines, bundle.engines.detect(x)), images))
    for image, (engines, (logits, boxes)) in zip(images, results, strict=True):
        assert engines is bundle.engines
        assert logits.shape == (bundle.manifest.queries, len(bundle.manifest.labels) + 1)
        np.testing.assert_array_equal(boxes, engines.detect(image)[1])


def test_padding_changes_no_sentence_and_nothing_is_truncated(cpu_bundle):
    bundle = Bundle(cpu_bundle)
    tokenizer = Tokenizer.from_file(str(cpu_bundle / TOKENIZER))
    assert len(tokenizer.encode("car " * 600).ids) == 602
    longer = "black cars that are moving on the left"
    alone, padded = map(bundle.reader.encode, (["red cars"], ["red cars", longer]))
    assert padded.word_keys.shape[1] > alone.word_keys.shape[1]
    np.testing.assert_allclose(padded.sentences[0], alone.sentences[0], atol=1e-4)
    np.testing.assert_allclose(padded.offsets[0], alone.offsets[0], atol=1e-4)


def test_running_a_bundle_imports_no_framework(cpu_bundle):
    script = """
import sys, numpy, saytrack
bundle = saytrack.Bundle(sys.argv[1])
bundle.reader.encode(["red cars"])
bundle.engines.detect(numpy.zeros((320, 1056, 3), numpy.uint8))
assert not {"torch", "transformers", "onnx"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, cpu_bundle], check=True)
