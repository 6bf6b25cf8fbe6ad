"""Replacing the results in a folder as one set, and touching nothing else in it.

A hidden record holds the digest of every file that netwhy wrote there. A file is netwhy's to replace or remove only
while it matches: one that a user put there, or has changed since, is theirs.
"""

import hashlib
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from operator import call
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec
import polars as pl

from netwhy.errors import NetwhyError
from netwhy.files import locked, write_text
from netwhy.parts import Parts, cores

RECORD = ".netwhy-files.json"
SCRATCH = ".netwhy-"
Writer = Callable[[Path], None]


def save_together(
    folder: Path,
    writers: Mapping[str, Writer],
    *,
    inputs: Iterable[str] = (),
    lasting: Collection[str] = (),
    elsewhere: Callable[[], None] | None = None,
) -> None:
    """Write each named file, and remove those of an earlier run unless they are `lasting` or among the `inputs`.

    `elsewhere` writes what belongs to the set but lies outside the folder, once nothing here can be refused.
    """
    with _holding(folder):
        earlier = _earlier_results(folder)
        read = _among(inputs, folder, {*writers, *earlier})
        _refuse_to_overwrite(folder, writers, earlier, read)
        kept = {name: digest for name, digest in earlier.items() if name not in writers and name in {*lasting, *read}}
        with TemporaryDirectory(prefix=SCRATCH, dir=folder) as scratch:
            drafts = Path(scratch)
            record = kept | _side_by_side(
                {name: partial(_written, write, drafts / name) for name, write in writers.items()}
            )
            if elsewhere:
                elsewhere()
            write_text(drafts / RECORD, msgspec.json.encode(record).decode())
            leaving = [
                name
                for name in dict.fromkeys((*earlier, *writers, RECORD))
                if name not in kept and (folder / name).exists()
            ]
            # All the old files leave before a new one comes, so that not even a crash leaves two runs side by side.
            _move_all(
                [(folder / name, drafts / f"earlier-{name}") for name in leaving]
                + [(drafts / name, folder / name) for name in (RECORD, *writers)]
            )


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """Have the folder to this run alone, and clear what a run that was killed has left in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "netwhy"):
            for left in folder.glob(f"{SCRATCH}*/"):
                shutil.rmtree(left)
            yield
    except OSError as error:
        raise NetwhyError(
            f"Cannot write the results to {folder}: {error.strerror or error}. "
            "Close any program that has them open, or choose another folder with --out."
        ) from error


@contextmanager
def updating(file: Path) -> Iterator[None]:
    """For a result that netwhy itself replaces alone, so that a later run does not take it for the user's."""
    with _holding(file.parent):
        earlier = _earlier_results(file.parent)
        is_ours = file.name in earlier or not file.exists()
        yield
        if is_ours:
            write_text(file.parent / RECORD, msgspec.json.encode(earlier | {file.name: _digest(file)}).decode())


def write_partitioned(rows: Parts[pl.DataFrame], target: str | PathLike[str]) -> None:
    """Parquet files, each written where its part lives, into a new folder that all workers reach or such a URL."""
    place = fspath(target)
    try:
        (_to_store if "://" in place else _to_folder)(rows, place)
    except (OSError, ImportError, ValueError) as error:
        raise NetwhyError(f"Cannot write the rows to {place}: {error}. Give --rows-to a new folder.") from error


def _to_folder(rows: Parts[pl.DataFrame], place: str) -> None:
    folder = Path(place).expanduser().resolve()
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError("it is not empty")
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix=".netwhy.rows-", dir=folder.parent))
    try:
        (scratch / "rows").mkdir()
        rows.numbered().gather(partial(_write_part, folder=str(scratch / "rows")))
        (scratch / "rows").replace(folder)
    finally:
        shutil.rmtree(scratch)


def _to_store(rows: Parts[pl.DataFrame], url: str) -> None:
    import fsspec

    store, path = fsspec.url_to_fs(url)
    if store.find(path):
        raise FileExistsError("it is not empty")
    rows.numbered().gather(partial(_write_part, folder=url.rstrip("/")))


def _write_part(numbered: tuple[int, pl.DataFrame], folder: str) -> None:
    place, frame = numbered
    name, plain = (
        f"{folder}/rows-{place:05}.parquet",
        frame.with_columns(pl.col("file", "other_causes", "skipped").cast(pl.String)),
    )
    if "://" in name:
        import fsspec

        with fsspec.open(name, "wb") as file:
            plain.write_parquet(file)
    else:
        plain.write_parquet(name)


def _earlier_results(folder: Path) -> dict[str, str]:
    """The files that netwhy wrote here and that nobody has changed, with their digests."""
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
    present = [path for path in folder.iterdir() if path.name in record and path.is_file()]
    digests = _side_by_side({path.name: partial(_digest, path) for path in present})
    return {name: digest for name, digest in digests.items() if digest == record[name]}


def _among(inputs: Iterable[str], folder: Path, names: Iterable[str]) -> set[str]:
    """Those of the named files that are inputs, by whatever path."""
    present = [folder / name for name in names if (folder / name).exists()]
    read = set()
    for source in inputs if present else ():
        with suppress(OSError, ValueError):  # a URL, a frame, or a member of an archive
            read |= {path.name for path in present if path.samefile(Path(source).expanduser())}
    return read


def _refuse_to_overwrite(folder: Path, names: Iterable[str], earlier: Collection[str], read: Collection[str]) -> None:
    for name in names:
        path = folder / name
        if name in read:
            raise NetwhyError(
                f"{path} is an input, and the results would replace it. Choose another folder with --out."
            )
        if name not in earlier and (path.exists() or path.is_symlink()):
            raise NetwhyError(
                f"The results would replace {path}, which netwhy did not write or which has been changed since. "
                "Move it away, or choose another folder with --out."
            )


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Make every move or, if one fails or is interrupted, none."""
    made = []
    try:
        for source, target in moves:
            source.replace(target)
            made.append((source, target))
    except BaseException:
        for source, target in reversed(made):
            target.replace(source)
        raise


def _side_by_side(jobs: Mapping[str, Callable[[], str]]) -> dict[str, str]:
    with ThreadPoolExecutor(cores() + 1) as threads:  # one more, for a job that waits for the disk
        return dict(zip(jobs, threads.map(call, jobs.values()), strict=True))


def _written(write: Writer, path: Path) -> str:
    write(path)
    return _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
