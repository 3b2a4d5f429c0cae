"""Compiles a kernel's own source into runner.cpp, and launches it on NumPy arrays."""

import os
import shlex
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas")
SANITIZERS = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


class LaunchFailure(Exception):
    pass


class CpuKernel:
    def __init__(self, source, name, options):
        self.folder = tempfile.TemporaryDirectory(prefix="cuda-harness-")
        self.program = Path(self.folder.name) / name
        source_file = self.program.with_suffix(".cu")
        source_file.write_text(source)
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        kernel = (f'-DKERNEL_SOURCE="{source_file}"', f"-DKERNEL_NAME={name}")
        flags = ("-O1", "-fno-strict-aliasing", *WARNINGS, f"-I{HERE}", *kernel, *options)
        subprocess.run([*compiler, *flags, HERE / "runner.cpp", "-o", self.program], check=True)

    def __call__(self, grid, block, arguments, shared_bytes=0, backwards=False):
        """Arrays are changed in place, as on a GPU. Scalars are NumPy scalars."""
        geometry = (*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], shared_bytes, int(backwards))
        run = subprocess.run(
            [self.program, *map(str, geometry)],
            input=b"".join(struct.pack("Q", each.nbytes) + each.tobytes() for each in arguments),
            capture_output=True,
            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},  # its leak check needs ptrace
        )
        if run.returncode:
            raise LaunchFailure(f"exit status {run.returncode}: {run.stderr.decode()}")
        offset = 0
        for each in arguments:
            if isinstance(each, np.ndarray):
                each[...] = np.frombuffer(run.stdout, each.dtype, each.size, offset).reshape(
                    each.shape
                )
            offset += each.nbytes


@cache
def compile_for_cpu(source, name, options):
    return CpuKernel(source, name, options)
