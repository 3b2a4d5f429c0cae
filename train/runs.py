"""A training run's folder beside its output, which lets the same command go on after a kill."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from torch import distributed

from saytrack.runtime.errors import Error
from saytrack.train.fitting import process, write_whole

SETTINGS = "settings.json"


@contextmanager
def run_folder(output: Path, settings: Mapping[str, object]) -> Iterator[Path]:
    """It is removed once the run has ended well. Under torchrun, the processes meet here."""
    folder, wanted = (
        output.with_name(f"{output.name}.run"),
        json.loads(json.dumps(settings, default=str)),
    )
    record = folder / SETTINGS
    if record.exists() and any(path != record for path in folder.iterdir()):
        found = json.loads(record.read_text())
        if changed := [name for name in wanted if found.get(name) != wanted[name]]:
            raise Error(
                f"{folder} holds an unfinished run whose {changed[0]} was {found.get(changed[0])}; "
                "repeat its command to go on, or remove the folder"
            )
    elif not record.exists() and any(folder.glob("[!.]*")):
        raise Error(f"{folder} is in the way: it is not a training run's folder")
    if several := int(os.environ.get("WORLD_SIZE", 1)) > 1:
        distributed.init_process_group("gloo")
    try:
        folder.mkdir(exist_ok=True)
        write_whole(record, lambda path: path.write_text(json.dumps(wanted)))
        yield folder
        if several:
            distributed.barrier()
        if process()[0] == 0:
            shutil.rmtree(folder)
    finally:
        if several:
            distributed.destroy_process_group()
        if folder.is_dir() and [*folder.iterdir()] == [record]:  # refused before any training
            shutil.rmtree(folder, ignore_errors=True)
