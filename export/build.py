"""A build from start to end: FP32 graphs, reference outputs, precision, engines, gate.

Stages import their own libraries, so that `--from` needs no torch and a missing one is named.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from saytrack.export.destination import staged
from saytrack.export.isolated import isolated
from saytrack.export.options import BuildOptions, choose_precisions
from saytrack.export.progress import announce, summarise
from saytrack.export.sample import sample_video
from saytrack.export.terms import OWN_TERMS, SAMPLE_TERMS
from saytrack.runtime.bundle import Bundle, default_bundle_path, default_target
from saytrack.runtime.errors import Error
from saytrack.runtime.install import install_hint
from saytrack.runtime.manifest import (
    ONNX_RUNTIME_TARGETS,
    Manifest,
    Source,
    is_engine,
    read_manifest,
    write_manifest,
)
from saytrack.runtime.video import video

__all__ = ["BuildOptions", "build_bundle"]


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        missing = error.name or "a package"
        raise Error(f"building needs {missing}: {install_hint(extra)}") from error


def read_source(options: BuildOptions) -> Manifest | None:
    """What `--from` names, as a bundle of graphs alone."""
    if options.source is None:
        return None
    manifest = read_manifest(options.source, check_engines=False)
    if manifest.target == "cpu":
        raise Error(f"--from needs a bundle of target onnx, cuda or rtx; {options.source} is cpu")
    if options.calib and manifest.precision != "fp32":
        raise Error(f"--calib needs FP32 graphs; {options.source} is {manifest.precision}")
    return replace(manifest, confidence=options.confidence or manifest.confidence)


def check_apart(source: Path, manifest: Manifest, output: Path) -> None:
    folder, output = source.resolve(), output.resolve()
    if output.is_relative_to(folder) and (output != folder or manifest.target == "onnx"):
        raise Error(f"the output would overwrite {source}; choose another -o")


def write_graphs(
    folder: Path, options: BuildOptions, target: str, source: Manifest | None
) -> Manifest:
    if options.source and source:
        for name in source.files:
            if not is_engine(name):
                shutil.copyfile(options.source / name, folder / name)
        return replace(source, target="onnx", tensorrt=None, gpu=None, engines={}, candidates={})
    announce("Fetching the models and exporting them to ONNX")
    with needing("export"):
        from saytrack.export.graphs import export_graphs
    return export_graphs(folder, options, target)


def build_bundle(options: BuildOptions) -> Path:
    """Build and gate a bundle, and return its folder. A build that fails changes nothing."""
    target = default_target() if options.target == "auto" else options.target
    has_engines = target not in ONNX_RUNTIME_TARGETS
    with needing(target.partition("-")[0] if options.source and has_engines else "export"):
        from saytrack.export.candidates import build_fastest
        from saytrack.export.reference import record_reference
        from saytrack.export.tensorrt_builder import check_tensorrt

    source = read_source(options)
    output = options.output or default_bundle_path(target, (source or options).preset)
    if options.source and source:
        check_apart(options.source, source, output)
    available = source.precision if source else "fp32"
    precisions = choose_precisions(options.precision, target, available)
    if options.calib_method != "auto" and "int8" not in precisions:
        raise Error(f"--calib-method is for int8, and this build is {precisions[0]}")
    footage = video(options.calib or sample_video()) if options.calib or not source else None
    if has_engines:
        isolated(check_tensorrt, target)

    with staged(output) as folder:
        manifest = write_graphs(folder, options, target, source)
        manifest = replace(manifest, customised=options.customised)
        if footage:
            announce("Running FP32 on the gate's frames")
            write_manifest(folder, manifest)
            record_reference(Bundle(folder), footage).save(folder)
            name = (options.calib or sample_video()).resolve().name
            terms = OWN_TERMS if options.calib else SAMPLE_TERMS
            manifest = manifest.with_source(Source("gate's frames", name, terms))
        manifest = build_fastest(folder, replace(manifest, target=target), precisions, options)
        write_manifest(folder, manifest)
    summarise(manifest)
    return output
