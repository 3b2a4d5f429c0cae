"""The runner and the MEX kernel between exported FP16 graphs: on ONNX Runtime, and as engines."""

import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from cuda_harness.devices import gpu_cupy, host_cupy
from cuda_harness.engine_cases import (
    HEAD,
    NETWORKS,
    SIZES,
    ToyDetector,
    assert_detects,
    assert_scores_match,
    random_image,
    random_prompts,
    random_tokens,
)
from cuda_harness.host_tensorrt import HostTensorRt

from saytrack.export.fp16 import convert_to_fp16
from saytrack.export.graphs import quiet_libraries, trace
from saytrack.export.onnx_files import save_graph
from saytrack.export.tensorrt_builder import EngineBuilder
from saytrack.runtime.manifest import RTX_TARGETS
from saytrack.runtime.onnx_engines import Graph
from saytrack.runtime.tensorrt_engines import TensorRtEngines

FP16_TOLERANCE = 0.05  # on a logit, which is a cosine times 16


@pytest.fixture
def folder(tmp_path):
    modules = {"detector": ToyDetector(), "encoder": HEAD.track_encoder, "scorer": HEAD.scorer}
    for role, network in NETWORKS.items():
        inputs = {
            name: torch.ones(largest, dtype=torch.uint8 if name == "image" else torch.float32)
            for name, (_, largest) in network.profiles[0].items()
        }
        axes = {"logits": {0: "N", 1: "S"}} if role == "scorer" else {}
        with quiet_libraries():
            graph = trace(modules[role], inputs, network.outputs, **axes)
        if role != "detector":
            convert_to_fp16(graph)
        save_graph(graph, tmp_path, role)
    return tmp_path


def check_engines(folder, counts, rtx=False):
    paths = (folder / f"{role}.engine" for role in NETWORKS)
    engines = TensorRtEngines(*paths, input_sizes=SIZES, heads=4, rtx=rtx)
    for seed, (tracks, sentences, words) in enumerate(counts):
        assert_detects(engines, random_image(SIZES[seed % 2], seed))
        prompts = random_prompts(sentences, words, seed)
        assert_scores_match(engines, random_tokens(tracks, seed), prompts, FP16_TOLERANCE)


def on_onnx_runtime(path):
    graph = Graph(path)

    def forward(**inputs):
        arrays = {name: each.numpy() for name, each in inputs.items()}
        return map(torch.from_numpy, graph(**arrays).values())

    return forward


def test_with_onnx_runtime_in_place_of_tensorrt(folder, monkeypatch):
    networks = {}
    for role, network in NETWORKS.items():
        networks[role] = replace(network, forward=on_onnx_runtime(folder / f"{role}.onnx"))
        (folder / f"{role}.engine").write_text(role)
    with host_cupy() as cupy:
        monkeypatch.setitem(sys.modules, "tensorrt", HostTensorRt(cupy, networks))
        check_engines(folder, [(1, 1, 3), (21, 5, 9)])


@pytest.mark.gpu
@pytest.mark.parametrize("rtx", [False, True], ids=["classic", "rtx"])
def test_with_real_engines(rtx, request):
    capability = gpu_cupy().cuda.Device().compute_capability
    target = f"rtx-sm{capability}" if rtx else "cuda"
    if rtx and target not in RTX_TARGETS:
        pytest.skip(f"no TensorRT-RTX target for sm_{capability}")
    if not rtx and not find_spec("tensorrt"):
        pytest.skip("classic TensorRT is not installed: pip install -e '.[cuda]'")
    folder = request.getfixturevalue("folder")
    EngineBuilder(target).build_all(folder, SIZES)
    check_engines(folder, [(1, 1, 3), (21, 5, 9), (259, 128, 32), (2, 1, 4)], rtx)
