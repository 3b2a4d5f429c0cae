"""The package as users install it: outside the checkout, with nothing but its own dependencies."""

import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import cv2
import pytest

from saytrack import video

CHECKOUT = Path(__file__).parents[1]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh git repository, with no build output."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    ).splitlines():
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "All",
        cwd=copy,
    )
    return copy


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    environment = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", environment, cwd=environment)
    return environment / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_tracks_with_no_torch(source, repository, programs, cpu_bundle, bikes, tmp_path):
    requirement = f"git+file://{repository}"
    if source == "wheel":  # `build` makes it from the source distribution
        run(sys.executable, "-m", "build", "--outdir", tmp_path, repository, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    run(programs / "pip", "uninstall", "-qy", "saytrack", cwd=tmp_path)
    run(programs / "pip", "install", "-q", requirement, cwd=tmp_path)

    (package,) = programs.parent.glob("lib/*/site-packages/saytrack")
    assert not (package.parent / "torch").exists()
    for name in (
        "models/weights/commercial.safetensors",
        "models/weights/kitti.safetensors",
        "calib/default_ranges.json",
        "kernels/mex_attention.cu",
        "train/lexicon.ini",
    ):
        assert (package / name).read_bytes() == (CHECKOUT / name).read_bytes()

    (tmp_path / "frames").mkdir()
    for frame in islice(video(bikes), 150, 154):
        cv2.imwrite(str(tmp_path / "frames" / f"{frame.index}.png"), frame.image)
    run(
        programs / "saytrack",
        "track",
        "frames",
        "cars",
        "--bundle",
        cpu_bundle,
        "-o",
        "out.mp4",
        "-o",
        "out.jsonl",
        cwd=tmp_path,
    )
    last = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert {track["label"] for track in last["tracks"] if track["matches"]} == {"car"}
    assert len(list(video(tmp_path / "out.mp4"))) == 4

    build = subprocess.run(
        [programs / "python", "-m", "export", "build-engine", "-o", "bundle"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert build.returncode == 1 and "saytrack[export]" in build.stderr
