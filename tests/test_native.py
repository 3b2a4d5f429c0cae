"""The C library on its own: under the sanitizers, and on every instruction set it has code for."""

import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

LIBRARY = Path(__file__).parents[1] / "runtime" / "native"
PROGRAMS = Path(__file__).with_name("native")
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-g", f"-I{LIBRARY}"]
SANITIZED = [
    "cc",
    "-O1",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]


class Build:
    def __init__(self, folder, compiler, runner=()):
        self.folder, self.compiler, self.runner = folder, [*compiler, *STRICT], runner
        subprocess.run([*self.compiler, "-c", *LIBRARY.glob("*.c")], cwd=folder, check=True)

    def run(self, source, *flags):
        program = self.folder / source.stem
        subprocess.run(
            [*self.compiler, source, *self.folder.glob("*.o"), *flags, "-lm", "-o", program],
            check=True,
        )
        return subprocess.run([*self.runner, program], stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("sanitized"), SANITIZED)


@pytest.fixture(scope="module")
def plain_pixels(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("plain"), ["cc", "-O2", "-DST_PLAIN"]).run(
        PROGRAMS / "resize.c"
    )


def assert_same_pixels(found, expected):
    difference = np.frombuffer(found, np.uint8).astype(int) - np.frombuffer(expected, np.uint8)
    print(f"worst difference over {difference.size} bytes: {abs(difference).max()}")
    assert not difference.any()


def test_assignment_is_optimal(sanitized):
    assert b"worst difference" in sanitized.run(PROGRAMS / "assignment.c")


def test_no_input_crashes_the_loop_or_makes_it_allocate(sanitized):
    assert b"frames accepted" in sanitized.run(
        PROGRAMS / "any_input.c", "-Wl,--wrap=calloc,--wrap=malloc"
    )


def test_this_machines_vector_resize_equals_the_plain_one(sanitized, plain_pixels):
    assert_same_pixels(sanitized.run(PROGRAMS / "resize.c"), plain_pixels)


def test_neon_resize_equals_the_plain_one(tmp_path, plain_pixels):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs gcc-aarch64-linux-gnu and qemu-user")
    build = Build(tmp_path, ["aarch64-linux-gnu-gcc", "-O3", "-static"], ["qemu-aarch64"])
    assert_same_pixels(build.run(PROGRAMS / "resize.c"), plain_pixels)


def test_the_headers_example_runs(sanitized, tmp_path):
    example = re.findall(r"^ \*     (.*)$", (LIBRARY / "saytrack.h").read_text(), re.MULTILINE)
    source = tmp_path / "example.c"
    body = textwrap.indent("\n".join(example), "    ")
    source.write_text(f'#include <stdio.h>\n#include "saytrack.h"\nint main(void) {{\n{body}\n}}\n')
    assert sanitized.run(source) == b"1\n"
