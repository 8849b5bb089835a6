"""The user's own modules: which they are, and how a process imports exactly those."""

import ast
import hashlib
import json
import site
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import psutil

from .errors import DrqnError, describe

MOST_BYTES = 100_000_000
BY_NAME = ("import_module", "__import__")  # calls that import what only running them would show

Hashes = dict[str, str]  # by module


class Source(NamedTuple):
    """A module's file and its text."""

    path: str
    text: bytes


@dataclass(frozen=True, slots=True)
class Code:
    """The text of the user's modules as it was read, so that a later edit reaches no process."""

    folder: str | None = None  # which is searched before the installed packages
    sources: dict[str, Source] = field(default_factory=dict)  # by module

    @property
    def hashes(self) -> Hashes:
        texts = {name: source.text.replace(b"\r\n", b"\n") for name, source in self.sources.items()}
        return {name: hashlib.sha256(text).hexdigest() for name, text in sorted(texts.items())}

    def moved_to(self, folder: Path) -> "Code":
        """The same code on another machine, which has its files in `folder`."""
        paths = (s.path.replace(f"{self.folder}/", f"{folder}/", 1) for s in self.sources.values())
        pairs = zip(self.sources.items(), paths, strict=True)
        return Code(str(folder), {name: Source(path, old.text) for (name, old), path in pairs})

    def activate(self) -> None:
        """Makes this process import these modules from this text, in place of any earlier."""
        if any(_is_stale(name, source) for name, source in self.sources.items()):
            packages = {name.partition(".")[0] for name in self.sources} - {"__main__"}
            for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
                del sys.modules[name]
        _FINDER.serve(self)

    def load(self, modules: Iterable[str]) -> None:
        self.activate()
        for module in modules:
            try:
                with warnings.catch_warnings():  # an edited module registers its ids again
                    warnings.filterwarnings("ignore", ".*Overriding environment")
                    import_module(module)
            except Exception as error:
                raise DrqnError(
                    f"Could not import the module {module} from {self.folder or 'here'} "
                    f"or the installed packages ({describe(error)})."
                ) from error


def digest(hashes: Hashes) -> str:
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:8]


def holds(folder: Path, module: str) -> bool:
    top = module.partition(".")[0]
    return top != "drqn" and ((folder / top).is_dir() or (folder / f"{top}.py").is_file())


def read_code(modules: Iterable[str], folder: Path | None) -> Code:
    """The text of these modules and of all that they may import, but for installed ones."""
    waiting, sources, roots, size = list(modules), {}, {}, 0
    local = folder.resolve() if folder and any(holds(folder, name) for name in waiting) else None
    while waiting:
        name = waiting.pop()
        package, top = name.rpartition(".")[0], name.partition(".")[0]
        if top not in roots:
            roots[top] = _root(top, local)
        if name in sources or (root := roots[top]) is None:
            continue
        waiting += filter(None, [package])
        base = root.joinpath(*name.split("."))
        if path := next(filter(Path.is_file, (base / "__init__.py", Path(f"{base}.py"))), None):
            if (size := size + path.stat().st_size) > MOST_BYTES:
                raise DrqnError(f"The modules in {root} are over 100 MB; install them instead.")
            sources[name] = Source(str(path), path.read_bytes())
            waiting += _imports(name if path.stem == "__init__" else package, sources[name])
    return Code(str(local) if local else None, sources)


def _root(top: str, local: Path | None) -> Path | None:
    """The folder that holds a top-level module, unless that is an installed one."""
    if not top.isidentifier() or top in sys.stdlib_module_names or top in ("drqn", "__main__"):
        return None
    if local and any((local / file).is_file() for file in (f"{top}.py", f"{top}/__init__.py")):
        return local
    specs = (finder.find_spec(top, None) for finder in sys.meta_path if finder is not _FINDER)
    spec = next(filter(None, specs), None)
    if local and holds(local, top) and not (spec and spec.origin):  # it has no __init__.py
        return local
    if not (place := spec and next(iter(spec.submodule_search_locations or []), spec.origin)):
        return None
    root = Path(place).resolve().parent
    installed = str(root) in (*site.getsitepackages(), site.getusersitepackages())
    return None if installed or any(root.glob("*.dist-info")) else root


def _imports(package: str, source: Source) -> Iterator[str]:
    """Every name in the text that may be a module."""
    with suppress(SyntaxError, ValueError, ImportError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(source.text)):
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    parent = resolve_name("." * level + (module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in names)
                case ast.Call(ast.Name(called) | ast.Attribute(attr=called)) if called in BY_NAME:
                    beside = Path(source.path).parent.glob("*.py")
                    yield from (f"{package}.{path.stem}".lstrip(".") for path in beside)


def _is_stale(name: str, source: Source) -> bool:
    if name == "__main__" or (module := sys.modules.get(name)) is None:
        return False
    if isinstance(module.__loader__, _Loader):
        return module.__loader__.source != source
    path = Path(module.__file__ or "").resolve()
    return path != Path(source.path) or path.stat().st_mtime > psutil.Process().create_time()


class _Loader(SourceFileLoader):
    """Loads a module from recorded text, and not from its file."""

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source.text, self.path)


class _Finder:
    """The import hook that serves the active `Code`."""

    def __init__(self) -> None:
        self._sources: Mapping[str, Source] = {}
        self._added: str | None = None  # to sys.path

    def serve(self, code: Code) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if self._added and self._added in sys.path:
            sys.path.remove(self._added)
        self._sources, self._added = code.sources, code.folder
        if code.folder:
            sys.path.insert(0, code.folder)
        invalidate_caches()

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if (source := self._sources.get(name)) is None:
            return None
        return spec_from_file_location(name, source.path, loader=_Loader(name, source))


_FINDER = _Finder()
