"""The TensorRT back end."""

from importlib import import_module
from types import ModuleType

from saytrack.runtime.errors import Error


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        cause = " ".join(str(error).split())
        raise Error(f"cannot import {module} ({cause}): pip install 'saytrack[{extra}]'") from error


def import_tensorrt(rtx: bool) -> ModuleType:
    """TensorRT-RTX or classic TensorRT, whose Python interfaces are alike."""
    return import_extra("tensorrt_rtx", "rtx") if rtx else import_extra("tensorrt", "cuda")
