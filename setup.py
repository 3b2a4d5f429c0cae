"""Package discovery through the links in src/, and the native library."""

from setuptools import find_namespace_packages, setup

setup(
    package_dir={"": "src"},
    packages=find_namespace_packages("src", include=["saytrack*"], exclude=["*.__pycache__"]),
    py_modules=["export"],
    package_data={"": ["py.typed", "*.c", "*.h", "*.cu", "*.json", "*.safetensors", "*.md"]},
)
