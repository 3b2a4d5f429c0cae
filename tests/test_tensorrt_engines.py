"""The TensorRT runner's logic, over stand-ins that work on host memory. No engine runs here."""

import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_harness.devices import host_cupy
from cuda_harness.engine_cases import (
    NETWORKS,
    SIZES,
    assert_detects,
    assert_scores_match,
    random_image,
    random_prompts,
    random_tokens,
)
from cuda_harness.host_cupy import CompileException
from cuda_harness.host_tensorrt import HostTensorRt

from saytrack.runtime.device import has_nvidia_gpu
from saytrack.runtime.errors import Error
from saytrack.runtime.tensorrt_engines import CACHED_PROMPT_SETS, TensorRtEngines, import_tensorrt


@pytest.fixture
def cupy():
    with host_cupy() as stand_in:
        yield stand_in


@pytest.fixture
def tensorrt(cupy, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", HostTensorRt(cupy, NETWORKS))
    return sys.modules["tensorrt"]


@pytest.fixture
def files(tmp_path):
    paths = {role: tmp_path / f"{role}.engine" for role in NETWORKS}
    for role, path in paths.items():
        path.write_text(role)
    return paths


def load(files, rtx=False):
    return TensorRtEngines(**files, input_sizes=SIZES, heads=4, rtx=rtx)


@pytest.fixture
def engines(tensorrt, files):
    return load(files)


def refusal(call, *arguments, **keywords):
    with pytest.raises(Error) as raised:
        call(*arguments, **keywords)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_scores_match_the_head_as_counts_grow_and_shrink(engines):
    for seed, (tracks, sentences) in enumerate([(3, 2), (259, 1), (1, 1), (2, 128), (7, 3)]):
        prompts = random_prompts(sentences, 3 + seed, seed)
        assert_scores_match(engines, random_tokens(tracks, seed), prompts)


def test_each_image_size_runs_under_its_own_profile(engines):
    for seed, index in enumerate([1, 0, 0, 1]):
        assert_detects(engines, random_image(SIZES[index], seed)[:, :, ::-1])


def test_the_detector_loads_once_and_only_when_used(engines, tensorrt):
    engines.score(*random_tokens(1), random_prompts(1))
    assert tensorrt.loaded == ["encoder", "scorer"]
    for size in SIZES:
        engines.detect(random_image(size))
    assert tensorrt.loaded == ["encoder", "scorer", "detector"]


def test_later_frames_allocate_nothing_and_leave_earlier_results_alone(engines, cupy):
    prompts = random_prompts(2)
    first = [engines.score(*random_tokens(5), prompts), *engines.detect(random_image(SIZES[0]))]
    copies = [array.copy() for array in first]
    allocations, uploads = cupy.allocations, cupy.uploads
    assert_scores_match(engines, random_tokens(7, seed=1), prompts)
    assert_detects(engines, random_image(SIZES[1], seed=1))
    assert cupy.allocations == allocations
    assert cupy.uploads == uploads + 4  # three token arrays and the image, but no prompts
    np.testing.assert_equal(first, copies)


def test_old_prompts_leave_the_device(engines, cupy):
    tokens, held = random_tokens(1), []
    for seed in range(CACHED_PROMPT_SETS + 2):
        assert_scores_match(engines, tokens, random_prompts(1, seed=seed))
        held.append(len(cupy.memory))
    assert held[0] < held[-3] == held[-1]


def test_dropping_the_runner_frees_its_memory_at_once(tensorrt, files, cupy):
    engines = load(files)
    engines.score(*random_tokens(1), random_prompts(1))
    engines.detect(random_image(SIZES[0]))
    alive = weakref.ref(engines)
    del engines
    assert alive() is None
    assert not cupy.memory


def test_threads_get_their_own_results(engines):
    def camera(seed):
        assert_detects(engines, random_image(SIZES[seed % 2], seed))
        assert_scores_match(engines, random_tokens(3, seed), random_prompts(2, seed=seed))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(camera, range(12)))


@pytest.mark.parametrize(
    "call",
    [
        "deserialize_cuda_engine",
        "create_execution_context",
        "set_optimization_profile_async",
        "set_input_shape",
        "get_tensor_shape",
        "set_tensor_address",
        "execute_async_v3",
        "Runtime",
    ],
)
def test_a_failed_call_gives_its_reason_and_the_next_frame_works(engines, tensorrt, call):
    image = random_image(SIZES[1])
    tensorrt.failing = call
    message = refusal(engines.detect, image)
    assert f"{call} failed" in message
    assert "unrelated" not in message
    tensorrt.failing = None
    assert_detects(engines, image)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("foreign"), "not built for this GPU and TensorRT 10.3.0"),
        (lambda path: path.write_text("detector"), "is no scorer: its tensors are uint8 image"),
        (lambda path: path.unlink(), "cannot be read (No such file"),
    ],
)
def test_an_unusable_engine_names_the_command_that_rebuilds_it(tensorrt, files, spoil, cause):
    spoil(files["scorer"])
    message = refusal(load, files)
    assert cause in message
    assert message.endswith(
        f"python -m export build-engine --target cuda -o {files['scorer'].parent}"
    )


def test_an_engine_with_fp16_tensors_is_refused(tensorrt, files):
    tensorrt.float_type = import_tensorrt(rtx=True).DataType.HALF
    assert "float16 track_features" in refusal(load, files)


def test_the_real_tensorrt_rtx_says_why_it_refuses_a_file(cupy, files):
    files["encoder"].write_bytes(b"no engine" * 100)
    message = refusal(load, files, rtx=True)
    assert "Serialization" in message
    assert "rebuild it" in message


def test_wrong_arrays_are_refused(engines):
    image, (features, classes, frame) = random_image(SIZES[0]), random_tokens(2)
    prompts = random_prompts(1)
    assert "[6, 12, 3] or [8, 5, 3], not [5, 12, 3]" in refusal(engines.detect, image[1:])
    assert "must be uint8, not float64" in refusal(engines.detect, image / 255)
    assert "must be float32" in refusal(
        engines.score, features, classes.astype(float), frame, prompts
    )
    assert "shape [2, 6, 32]" in refusal(engines.score, features[:, 1:], classes, frame, prompts)


@pytest.mark.parametrize("kind", [RuntimeError, MemoryError, CompileException])
def test_a_cuda_failure_is_one_line(engines, cupy, kind):
    def fail(*arguments):
        raise kind("what CuPy\nsaid")

    cupy.RawKernel = fail
    message = refusal(engines.score, *random_tokens(1), random_prompts(1))
    assert message == "cannot run on the GPU: what CuPy said"


@pytest.mark.parametrize(
    ("module", "rtx", "extra"),
    [("tensorrt", False, "cuda"), ("tensorrt_rtx", True, "rtx"), ("cupy", True, "cuda")],
)
def test_a_missing_package_names_its_extra(monkeypatch, files, module, rtx, extra):
    monkeypatch.setitem(sys.modules, module, None)
    message = refusal(load, files, rtx)
    assert message.startswith(f"cannot import {module} ")
    assert message.endswith(f"pip install 'saytrack[{extra}]'")


def test_imports_load_no_cuda_package_and_the_real_cupy_reports_a_missing_gpu():
    program = """
import sys
from saytrack.runtime import command, device, tensorrt_engines
assert not {"cupy", "tensorrt", "tensorrt_rtx", "torch"} & sys.modules.keys()
load = lambda: tensorrt_engines.TensorRtEngines("", "", "", input_sizes=[], heads=4, rtx=True)
sys.exit(command.run_command("saytrack", load))
"""
    command = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, "-c", program]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stderr.startswith("saytrack: cannot run on the GPU: cudaError")
    assert run.stderr.count("\n") == 1


def pci(vendor, kind):
    folder = "sys/bus/pci/devices/0000:01:00.0"
    return {f"{folder}/vendor": f"{vendor}\n", f"{folder}/class": f"{kind}\n"}


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ({}, False),
        (pci("0x10de", "0x030000"), True),
        (pci("0x10de", "0x030200"), True),
        (pci("0x10de", "0x060400"), False),
        (pci("0x8086", "0x030000"), False),
        ({"etc/nv_tegra_release": "# R36"}, True),
        ({"dev/nvidiactl": ""}, True),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, True),
    ],
)
def test_finds_a_gpu_with_or_without_its_driver(tmp_path, tree, expected):
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert has_nvidia_gpu(tmp_path) is expected
