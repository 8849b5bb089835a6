"""A run's record of the user's code, and the search for that code when the run is used again."""

import os
import sys
from pathlib import Path

from msgspec import DecodeError, Struct, json

from ..common.config.settings import parse_value
from ..common.custom_code import Code, Hashes, digest, holds, read_code
from ..common.errors import DrqnError, describe
from ..common.log import log_once
from .folder import CODE_RECORD, RunFolder


class CodeRecord(Struct, frozen=True):
    """The contents of a run's code.json."""

    folder: str | None = None  # that held the modules, from the run's folder
    versions: list[Hashes] = []  # with which the run has trained, the latest last

    @property
    def digests(self) -> tuple[str, ...]:
        return tuple(map(digest, self.versions))

    def changed(self, code: Code, named: list[str]) -> list[str]:
        """The modules that differ from the record. A run from before records were kept has none."""
        then, now = self.versions[-1] if self.versions else code.hashes, code.hashes
        missing = {name for name in named if name in then and name not in now}
        return sorted({name for name in now if then.get(name) != now[name]} | missing)


def read_record(run: RunFolder) -> CodeRecord:
    try:
        return json.decode(run.code_record.read_bytes(), type=CodeRecord)
    except (FileNotFoundError, NotADirectoryError):
        return CodeRecord()
    except (OSError, DecodeError, RecursionError, UnicodeError) as error:
        raise DrqnError(f"Could not read {run.code_record} ({describe(error)}).") from None


def record_files(run: RunFolder, code: Code, earlier: CodeRecord) -> dict[str, bytes]:
    """The record with this code as its latest version, and a copy of each module."""
    if not (code.sources or run.code_record.exists()):
        return {}
    versions = earlier.versions + [code.hashes] * (earlier.versions[-1:] != [code.hashes])
    folder = code.folder and os.path.relpath(code.folder, run.path.resolve())
    files = {CODE_RECORD: json.format(json.encode(CodeRecord(folder, versions)))}
    for name, source in code.sources.items():
        inside = "/__init__" * (Path(source.path).stem == "__init__")
        files[f"code/{digest(code.hashes)}/{name.replace('.', '/')}{inside}.py"] = source.text
    return files


def places(run: RunFolder, saved: str | None, modules: list[str]) -> list[Path]:
    """The folders that hold a run's modules, the likeliest first. None is inside the run's."""
    record, here = read_record(run), run.path.resolve()
    # A project that was copied or moved took the run with it.
    near = [here / record.folder] if record.folder else list(here.parents) * bool(saved)
    tried = [path.resolve() for path in (*near, Path(), *map(Path, filter(None, [saved])))]
    found = [path for path in tried if any(holds(path, module) for module in modules)]
    found = [path for path in found if not _is_inside(here, path, modules)]
    return [path for path in found if here.is_relative_to(path)][:1] or found


def _is_inside(run: Path, folder: Path, modules: list[str]) -> bool:
    """Whether `folder` would give any of the modules from within the run's own."""
    held = (module for module in modules if holds(folder, module))
    return any(folder.joinpath(*module.split(".")).is_relative_to(run) for module in held)


def named_folder(env_dir: object) -> Path:
    if not (folder := Path(parse_value("env_dir", env_dir)).expanduser()).is_dir():
        raise DrqnError(f"--env-dir {folder} is not a folder.")
    return folder


def find_code(run: RunFolder, saved: str | None, modules: list[str], named: object) -> Path | None:
    """The `named` folder, or else any with the code that a run trained with. Nothing is run."""
    if named is not None:
        return named_folder(named)
    record, here = read_record(run), run.path.resolve()
    candidates: list[Path | None] = [*places(run, saved, modules)] or [None]
    codes = [read_code(modules, folder) for folder in candidates]
    best = min(range(len(codes)), key=lambda at: bool(record.changed(codes[at], modules)))
    paths = (Path(source.path) for source in codes[best].sources.values())
    importable = (Path(entry).resolve() for entry in ("", *sys.path))
    unasked = not candidates[best] and any(_is_inside(here, path, modules) for path in importable)
    if unasked or any(path.is_relative_to(here) for path in paths):
        raise DrqnError(
            f"The code of {run.path} lies inside that folder, from which nothing is imported "
            "unasked; if you trust it, name its folder with --env-dir."
        )
    check_code(run, codes[best], modules, allowed=False)
    return candidates[best]


def check_code(run: RunFolder, code: Code, modules: list[str], allowed: bool) -> None:
    """Refuses other code than the run's, unless the user has named its folder."""
    if not (changed := (record := read_record(run)).changed(code, modules)):
        return
    problem = f"{run.path} was trained with other code than that of {', '.join(changed[:5])} now"
    if allowed:
        log_once(f"{problem}, which --env-dir asks for.")
        return
    raise DrqnError(
        f"{problem}. To use today's, give --env-dir {code.folder or 'FOLDER'}; for the run's own "
        f"copy, --env-dir {run.path / 'code' / record.digests[-1]}."
    )
