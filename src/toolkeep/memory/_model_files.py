"""Finds a model's files in a folder, or fetches them once from the Hugging Face hub."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

TOKENIZER = "tokenizer.json"
WEIGHTS = ["onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"]


def model_folder(model: str, optional: str | None = None) -> Path:
    """`optional` names a file that not every model has, and that must be used where it is."""
    folder = Path(model).expanduser()
    if folder.is_dir() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        if not _is_complete(folder):
            raise FileNotFoundError(f"it is no folder with {TOKENIZER} and one of {WEIGHTS}")
        return folder
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, TOKENIZER)
    if isinstance(cached, str) and _is_complete(folder := Path(cached).parent):
        if optional:
            _complete_cached(model, folder, optional)
        return folder  # no newer revision is looked for, so the vectors stay the same
    folder = Path(hf_hub_download(model, TOKENIZER)).parent
    if optional:
        _fetch(model, folder, optional)  # before the weights, which make the folder complete
    if not any(_fetch(model, folder, name) for name in WEIGHTS):
        raise FileNotFoundError(f"it has none of {WEIGHTS}; export it to ONNX, into a folder")
    return folder


def _is_complete(folder: Path) -> bool:
    return (folder / TOKENIZER).exists() and any((folder / name).exists() for name in WEIGHTS)


def _complete_cached(model: str, folder: Path, name: str) -> None:
    """Another program may have cached the model without this file. Offline, it must still load."""
    from huggingface_hub import try_to_load_from_cache

    if try_to_load_from_cache(model, name, revision=folder.name) is None:
        try:
            _fetch(model, folder, name, revision=folder.name)
        except OSError:
            message = f"the hub can't be asked whether {model} has a {name}; it is used without"
            warnings.warn(message, stacklevel=4)


def _fetch(model: str, folder: Path, name: str, revision: str | None = None) -> bool:
    """False only if the hub says that there is no such file. A download that fails raises."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import EntryNotFoundError  # type: ignore[attr-defined]

    try:
        hf_hub_download(model, name, revision=revision)
    except EntryNotFoundError as error:  # which is also what a failed connection becomes
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if not any(getattr(response, "status_code", None) == 404 for response in responses):
            raise
        _note_absence(folder, name)
        return False
    return True


def _note_absence(snapshot: Path, name: str) -> None:
    """As the hub's client does, except after a mirror's bare 404."""
    marker = snapshot.parents[1] / ".no_exist" / snapshot.name / name
    with suppress(OSError):  # the cache may be read-only
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
