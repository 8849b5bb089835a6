"""The user's code as a zip, for machines that share no disk with the driver."""

import hashlib
import io
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from platformdirs import user_cache_path

from ..common.errors import DrqnError

MOST_BYTES = 100_000_000


def pack_code(folder: Path) -> bytes:
    """The folder's .py files, and whole the packages that have been imported from it.

    Not the whole folder, which may be a home with keys in it, or hold many runs.
    """
    packages = [
        folder / name
        for name, module in list(sys.modules.items())
        if name != "drqn" and str(folder / name) in vars(module or sys).get("__path__", [])
    ]
    found = [*folder.glob("*.py"), *(path for top in packages for path in top.rglob("*"))]
    names = sorted(path.relative_to(folder) for path in found if path.is_file())
    names = [n for n in names if not any(p.startswith((".", "__pycache__")) for p in n.parts)]
    if sum((folder / name).stat().st_size for name in names) > MOST_BYTES:
        raise DrqnError(
            f"The code in {folder} is over {MOST_BYTES // 10**6} MB, which is too much to send; "
            "install it on each node as a package."
        )
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name in names:  # without their times, so that the same code gives the same bytes
            archive.writestr(ZipInfo(str(name)), (folder / name).read_bytes(), ZIP_DEFLATED)
    return packed.getvalue()


def unpack_code(code: bytes) -> Path:
    """Unpacks code into the user's cache, where a node's actors share one copy."""
    cache = user_cache_path("drqn", ensure_exists=True)
    folder = cache / f"code-{hashlib.sha256(code).hexdigest()[:32]}"
    if not folder.exists():
        with TemporaryDirectory(dir=cache, ignore_cleanup_errors=True) as scratch:
            ZipFile(io.BytesIO(code)).extractall(scratch)
            with suppress(OSError):  # another actor was first
                Path(scratch).rename(folder)
    return folder
