"""What this machine has, asked without loading any CUDA library."""

from pathlib import Path

NVIDIA_VENDOR = "0x10de"
DISPLAY_CLASS = "0x03"  # NVIDIA's audio, bridge and network functions share its vendor ID
MARKERS = (
    "etc/nv_tegra_release",  # a Jetson, whose GPU is on no PCI bus
    "dev/nvidiactl",  # a container that was given a GPU
    "usr/lib/wsl/lib/libcuda.so.1",  # WSL, which hides the PCI bus
)


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """True where there is an NVIDIA GPU or a Jetson, even if its driver is missing or broken."""
    return any((root / marker).exists() for marker in MARKERS) or any(
        (device / "vendor").read_text().startswith(NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(DISPLAY_CLASS)
        for device in root.glob("sys/bus/pci/devices/*")
    )
