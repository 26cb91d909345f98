"""The output folder of an encoding job, on any fsspec file system.

A file is written under a scratch name and then renamed, or uploaded in one piece, so it is whole or absent.
A shard counts as done once its receipt exists, which is written last. The finished manifest gathers the
receipts and replaces them.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path

from ..storage import full_name, is_local, is_web, locate, reaching, without_credentials
from .claims import leased, locked
from .conflicts import conflict
from .flushing import flush
from .manifest import MANIFEST_FILE, DealtPart, Manifest, Options, Record, Shard

UNFINISHED = ".unfinished"
TRAIN, VALIDATION = "train", "validation"


class ShardFolder:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.filesystem, path = locate(os.fspath(url))
        self.path = path.rstrip("/")
        self.name = full_name(self.filesystem, self.path)
        self.is_local = is_local(self.filesystem)
        # Only the URL knows the host, the credentials or the archive of a remote folder.
        self.url = self.name if self.is_local else os.fspath(url)
        self._unfinished = f"{self.path}/{UNFINISHED}"
        self._receipts = f"{self._unfinished}/receipts"
        self._scratch = f"{self._unfinished}/scratch"
        self._dealt = f"{self._unfinished}/dealt"
        # S3 and its like, whose drivers are fsspec's asynchronous ones, have neither folders nor renaming.
        self._is_object_store = self.filesystem.async_impl

    def __truediv__(self, name: str) -> "ShardFolder":
        return ShardFolder(f"{self.url.rstrip('/')}/{name}")

    def read_manifest(self) -> Manifest | None:
        try:
            with reaching(self.name):
                data = self.filesystem.cat_file(f"{self.path}/{MANIFEST_FILE}")
        except FileNotFoundError:
            return None
        return Manifest.parse(data, f"{self.name}/{MANIFEST_FILE}")

    def moment_of_chats(self) -> datetime | None:
        """The time that the chat template was given by a job that has begun in this folder."""
        for folder in self, self / TRAIN, self / VALIDATION:
            if (manifest := folder.read_manifest()) and manifest.options.chats:
                return manifest.options.chats.moment
        return None

    def file_sizes(self) -> dict[str, int]:
        self.filesystem.invalidate_cache()
        if not self.filesystem.exists(self.path):
            return {}
        entries = self.filesystem.ls(self.path, detail=True)
        return {
            entry["name"].rstrip("/").rpartition("/")[2]: (
                self.filesystem.size(entry["name"]) if entry.get("islink") else entry["size"]
            )
            for entry in entries
            if entry["name"].rstrip("/") != self.path  # An object store may list the folder itself.
        }

    @contextmanager
    def divided(self, options: Options) -> Iterator[list[tuple["ShardFolder", Options]]]:
        """The folders that a job fills, each with its own options.

        Held-out shards lie beside the others and not below them, where datatrove's reader would find them.
        """
        if is_web(self.filesystem):
            raise ValueError(f"shards cannot be written over HTTP, to {without_credentials(self.name)}")
        if options.validation is None:
            yield [(self, options)]
            return
        with reaching(self.name):
            if self.file_sizes().keys() - {TRAIN, VALIDATION}:
                raise FileExistsError(
                    f"{self.name} holds more than the folders {TRAIN} and {VALIDATION}; choose another folder"
                )
        held_out = options.validation.model_copy(update={"held_out": True})
        try:
            yield [
                (self / TRAIN, options),
                (self / VALIDATION, options.model_copy(update={"validation": held_out})),
            ]
        finally:
            for name in (TRAIN, VALIDATION) if self.is_local else ():
                with suppress(OSError):  # Only an empty folder is removed. It would be in another job's way.
                    os.rmdir(f"{self.path}/{name}")

    @contextmanager
    def claimed(self, job: Manifest) -> Iterator[dict[int, Shard]]:
        """Hold the folder for `job` alone. Yields the shards that it already has."""
        with reaching(self.name):
            self._inspect(job)  # A folder that is refused stays untouched.
        with self._held():
            with reaching(self.name):
                done = self._begin(job)
            try:
                yield done
            except BaseException:
                self._release_if_unused()
                raise

    @contextmanager
    def _held(self) -> Iterator[None]:
        with ExitStack() as stack:
            with reaching(self.name):
                self._make_folder(self._unfinished)
                path = f"{self._unfinished}/claim"
                if self.is_local:
                    stack.enter_context(locked(path, self.name))
                else:
                    stack.enter_context(leased(self.filesystem, path, self.name))
            yield

    def _inspect(self, job: Manifest) -> tuple[Manifest | None, dict[str, int]]:
        found, sizes = self.read_manifest(), self.file_sizes()
        if found is None and sizes.keys() == {TRAIN, VALIDATION}:
            raise FileExistsError(
                f"{self.name} is divided into {TRAIN} and {VALIDATION}; give --validation, or another --out"
            )
        if found is None and sizes.keys() - {UNFINISHED}:
            raise FileExistsError(
                f"{self.name} is not empty and holds no token shards; choose another folder"
            )
        if found is not None and (reason := conflict(found, job)):
            raise FileExistsError(f"{self.name} holds shards {reason}")
        return found, sizes

    def _begin(self, job: Manifest) -> dict[int, Shard]:
        found, sizes = self._inspect(job)
        self._remove_folder(self._scratch)
        if found is None:  # Nothing says which job any receipts belong to.
            self._remove_folder(self._receipts)
            self._remove_folder(self._dealt)
        if job.options.dealt:
            self._make_folder(self._dealt)
        self._make_folder(self._receipts)
        self._make_folder(self._scratch)
        if found is None or found.options != job.options:
            self._store(MANIFEST_FILE, job.model_copy(update={"shards": found.shards if found else []}))
        shards = [*(found.shards if found else []), *self._read_receipts()]
        return {shard.number: shard for shard in shards if _is_present(shard, sizes)}

    def record(self, shard: Shard) -> None:
        self._store(f"{UNFINISHED}/receipts/{shard.number}.json", shard)

    def keep_dealt(self, part: DealtPart, file: Path) -> None:
        self.publish(file, f"{UNFINISHED}/dealt/{part.number}.piles")
        self._store(f"{UNFINISHED}/dealt/{part.number}.json", part)

    def dealt_path(self, part: int) -> str:
        return f"{self._dealt}/{part}.piles"

    def dealt_parts(self) -> dict[int, DealtPart]:
        """The parts that a shuffle's first pass has finished: each has a receipt and a whole file."""
        parts = {}
        with reaching(self.name):
            self.filesystem.invalidate_cache()
            files = self.filesystem.find(self._dealt, detail=True)
            for path in (path for path in files if path.endswith(".json")):
                with suppress(ValueError, KeyError):
                    part = DealtPart.model_validate_json(self.filesystem.cat_file(path))
                    if files[self.dealt_path(part.number)]["size"] == part.size:
                        parts[part.number] = part
        return parts

    def finish(self, manifest: Manifest) -> None:
        with reaching(self.name):
            sizes = self.file_sizes()
            for shard in manifest.shards:
                if not _is_present(shard, sizes):
                    raise OSError(
                        f"{self.name} lacks {shard.files[0].name}; do all workers share this folder?"
                    )
            self.update(MANIFEST_FILE, manifest.as_file())
            self._remove_folder(self._unfinished)

    def _release_if_unused(self) -> None:
        """Withdraw the manifest of a job that wrote nothing, so that a corrected one can use the folder."""
        with suppress(OSError), reaching(self.name):
            if self.file_sizes().keys() <= {MANIFEST_FILE, UNFINISHED}:
                self.filesystem.rm_file(f"{self.path}/{MANIFEST_FILE}")
                self._remove_folder(self._unfinished)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local folder for files to `publish`, on the output's own disk if that is local."""
        parent = self._scratch if self.is_local else None
        with (
            self._named_in_errors(),
            tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        ):
            yield Path(folder)

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.filename or not error.errno:
                raise
            raise OSError(error.errno, error.strerror, self.name) from error  # A full disk names no file.

    def publish(self, file: Path, name: str) -> None:
        """Give a finished file its name. Unlike `staging.replacing`, this syncs and reaches remote stores."""
        if self.is_local:
            flush([file])
            os.replace(file, f"{self.path}/{name}")
            return
        with reaching(self.name):
            if self._is_object_store:
                self.filesystem.put_file(str(file), f"{self.path}/{name}")
            else:
                upload = f"{self._scratch}/{uuid.uuid4().hex}"
                self.filesystem.put_file(str(file), upload)
                self.filesystem.mv(upload, f"{self.path}/{name}")

    def update(self, name: str, content: bytes) -> None:
        """Write a small file, unless it has this content already."""
        with reaching(self.name):
            with suppress(FileNotFoundError):
                if self.filesystem.cat_file(f"{self.path}/{name}") == content:
                    return
            self._make_folder(f"{self.path}/{name}".rpartition("/")[0])
        self.write(name, content)

    def write(self, name: str, content: bytes) -> None:
        # Removing a folder can take as long as flushing a file, so a local file gets no folder of its own.
        with (
            self._named_in_errors(),
            nullcontext(self._scratch) if self.is_local else self.scratch() as scratch,
        ):
            (file := Path(scratch, uuid.uuid4().hex)).write_bytes(content)
            self.publish(file, name)

    def _store(self, name: str, record: Record) -> None:
        self.write(name, record.as_file())

    def _read_receipts(self) -> Iterator[Shard]:
        for path in self.filesystem.find(self._receipts):
            with suppress(ValueError):  # A damaged receipt only means that its shard is made again.
                yield Shard.model_validate_json(self.filesystem.cat_file(path))

    def _make_folder(self, path: str) -> None:
        if not self._is_object_store:  # On S3, `makedirs` would create a bucket whose name is mistyped.
            self.filesystem.makedirs(path, exist_ok=True)

    def _remove_folder(self, path: str) -> None:
        """fsspec's `rm` is avoided, because it would take [ or * in the name for a glob."""
        if self.is_local:
            shutil.rmtree(path, ignore_errors=True)
            return
        with ThreadPoolExecutor(16 if self._is_object_store else 1) as pool:
            list(pool.map(self.filesystem.rm_file, self.filesystem.find(path)))
        if not self._is_object_store:
            for folder in reversed(self.filesystem.find(path, withdirs=True)):
                self.filesystem.rmdir(folder)


def _is_present(shard: Shard, sizes: dict[str, int]) -> bool:
    return all(sizes.get(file.name) == file.size for file in shard.files)
