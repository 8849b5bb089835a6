"""Pretrained weights, from a local file or by name from Hugging Face."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ...errors import DrqnError, describe
from ...log import log

FILE_NAME = "model.safetensors"


def read_weights(source: str) -> dict[str, Tensor]:
    path = Path(source).expanduser()
    if not path.is_file():
        if source.count("/") != 1 or path.suffix in (".safetensors", ".pt", ".pth"):
            raise DrqnError(f"The weights file {source} does not exist.")
        path = _download(source)
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise DrqnError(
            f"{source} is not a readable safetensors file (pickled .pth files are never loaded)."
        ) from error


def _download(name: str) -> Path:
    import huggingface_hub as hub  # slow, and not needed for a local file

    try:
        cached = hub.try_to_load_from_cache(name, FILE_NAME)  # asks no server
        if isinstance(cached, str):
            return Path(cached)
        # The download would retry for half a minute if the hub were out of reach.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, FILE_NAME), timeout=10)
        log(f"Downloading the weights {name} from Hugging Face.")
        return Path(hub.hf_hub_download(name, FILE_NAME))
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise DrqnError(
            f"Could not get the weights {name} from Hugging Face ({describe(error)[:120]}); "
            "check the name, or give --resnet-weights a local .safetensors file."
        ) from error
