"""Finding a run by its path, by the name of a bundled one, or on the Hugging Face Hub."""

import re
from collections.abc import Sequence
from pathlib import Path

from partwhole.errors import RunError, nearest
from partwhole.runs.folder import RunFolder

BUNDLED = Path(__file__).parents[1] / "bundled"
FOR_PREDICTING = ("model.safetensors", "metrics.jsonl")
HUB = re.compile(r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w./-]+))?/?")


def bundled_runs() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob("*/run.json"))


def find_run(given: str) -> RunFolder:
    """A folder of the user's own comes before a bundled run of the same name."""
    if given.startswith("hf://"):
        return RunFolder(_download(given), given)
    if (path := Path(given).expanduser()).exists():
        return RunFolder(path)
    if (name := given.lower()) in bundled_runs():
        return RunFolder(BUNDLED / name, name)
    if len(path.parts) == 1 and (guess := nearest(name, bundled_runs(), cutoff=0.75)):
        raise RunError(f"{given} does not exist. Did you mean the bundled run {guess}?")
    return RunFolder(path)


def fetch_learned(folder: RunFolder) -> None:
    """What a run on the Hub has learned is fetched only when it is scored or started from."""
    if folder.borrowed and folder.borrowed.startswith("hf://") and not folder.learned.exists():
        _download(folder.borrowed, [folder.learned.name])


def _download(address: str, wanted: Sequence[str] = FOR_PREDICTING) -> Path:
    """Only these files and the record are fetched, and all are data."""
    from huggingface_hub import snapshot_download

    if not (match := HUB.fullmatch(address)):
        raise RunError(f"{address} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION.")
    try:
        # The record comes first, so that the weights of some other kind of model stay there.
        for files in ["run.json"], ["run.json", *wanted]:
            folder = Path(
                snapshot_download(
                    match["repository"], revision=match["revision"], allow_patterns=files
                )
            )
            if not (folder / "run.json").exists():
                raise RunError(f"{address} has no run.json, so it is not a partwhole run.")
    except RunError:
        raise
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot get {address}: {str(error).splitlines()[0]}") from error
    return folder
