"""A job's working folder, as a zip file: its spec, and the data and plugins that are on this machine.

Given a folder, Ray would silently leave out whatever a .gitignore names, as data usually is.
"""

from importlib.util import find_spec
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import tomli_w

from stocktune.errors import InputError
from stocktune.market.reading.sources import list_sources, pattern_matches
from stocktune.spec import Spec, is_uri

SPEC_FILE = "search.toml"
# Ray's job server takes no larger request, although its store would take 512 MiB.
LARGEST_BUNDLE_BYTES = 100 * 2**20
_BEST_COMPRESSION = 10  # bars shrink about fourfold; past this, do not even try


def write_bundle(spec: Spec, archive: Path) -> list[str]:
    """Writes the zip for a job that runs `spec`. Returns a line on where each input comes from."""
    table = spec.model_dump(exclude_defaults=True, exclude_none=True)
    table.setdefault("resources", {})["address"] = "auto"
    files: dict[str, Path] = {}
    notes = []
    for name in ("bars", "sectors", "options"):
        location = getattr(spec.data, name)
        if location is None or is_uri(location):
            continue
        path = Path(location)
        if path.exists() or pattern_matches(path)[1]:
            table["data"][name], listing = _data_listing(path, f"data/{name}")
            files |= listing
            notes.append(f"{name}: {location} is uploaded with the job.")
        else:
            notes.append(f"{name}: {location} is not on this machine, so it is read on the head node.")
    plugins = []
    for number, plugin in enumerate(spec.search.plugins):
        if plugin.endswith(".py") and Path(plugin).is_file():
            plugins.append(f"plugins/{number}/{Path(plugin).name}")
            files[plugins[-1]] = Path(plugin)
        else:
            plugins.append(plugin)
            files |= _module_listing(plugin)
    if plugins:
        table["search"]["plugins"] = plugins
    try:
        _write(archive, tomli_w.dumps(table), files)
    except OSError as error:
        raise InputError(f"{error.filename or archive}: cannot be packed for upload: {error.strerror}.") from None
    return notes


def _data_listing(path: Path, folder: str) -> tuple[str, dict[str, Path]]:
    """What stands for `path` in the job, and the files that a search would find there, by their new names."""
    if path.exists():
        # The name is kept, since a file's name may be its stock's code.
        inside = f"{folder}/{path.name if path.is_file() else path.resolve().name}"
    else:
        inside = f"{folder}/{path.relative_to(pattern_matches(path)[0]).as_posix()}"
    root = inside if path.is_dir() else folder
    return inside, {
        f"{root}/{source.relative}": Path(source.name)
        for source in list_sources(str(path))
        if source.alone or not _is_hidden(source.relative.parts)
    }


def _module_listing(plugin: str) -> dict[str, Path]:
    """A module or package that is not installed, for the job's working folder, from which it is imported."""
    name = plugin.partition(".")[0]
    found = find_spec(name) if name.isidentifier() and name != "stocktune" and not plugin.endswith(".py") else None
    if found is None:
        return {}
    files = {
        f"{name}/{file.relative_to(folder).as_posix()}": file
        for folder in found.submodule_search_locations or ()
        if "site-packages" not in folder
        for file in sorted(Path(folder).rglob("*"))
        if file.is_file() and not _is_hidden(file.relative_to(folder).parts)
    }
    is_one_file = found.submodule_search_locations is None and found.has_location
    if is_one_file and found.origin and "site-packages" not in found.origin:
        return {Path(found.origin).name: Path(found.origin)}
    return files


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") or part == "__pycache__" for part in parts)


def _write(archive: Path, spec_text: str, files: dict[str, Path]) -> None:
    size = sum(file.stat().st_size for file in files.values())
    too_large = InputError(
        f"The local data ({size / 2**20:.0f} MiB) does not compress to the {LARGEST_BUNDLE_BYTES >> 20} MiB "
        "that a Ray job can carry. Put it in a bucket and give its URI, or copy it to the head node and give "
        "its path there."
    )
    if size > _BEST_COMPRESSION * LARGEST_BUNDLE_BYTES:
        raise too_large
    with ZipFile(archive, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as bundle:
        bundle.writestr(SPEC_FILE, spec_text)
        for inside, file in files.items():
            bundle.write(file, inside)
            if archive.stat().st_size > LARGEST_BUNDLE_BYTES:
                raise too_large
    if archive.stat().st_size > LARGEST_BUNDLE_BYTES:
        raise too_large
