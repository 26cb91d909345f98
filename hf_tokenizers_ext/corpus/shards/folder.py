"""The output folder of an encoding job, on any fsspec file system.

A file is written under a scratch name and then renamed, so it is whole or absent. A shard counts as done once
its receipt exists, which is written last. The finished manifest gathers the receipts and replaces them.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..storage import full_name, is_local, locate
from .manifest import MANIFEST_FILE, Manifest, Record, Shard

UNFINISHED = ".unfinished"


class ShardFolder:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.filesystem, path = locate(os.fspath(url))
        self.path = path.rstrip("/")
        self.name = full_name(self.filesystem, self.path)
        # Only the URL knows the host, the credentials or the archive of a remote folder.
        self.url = self.name if is_local(self.filesystem) else os.fspath(url)
        self._receipts = f"{self.path}/{UNFINISHED}/receipts"
        self._scratch = f"{self.path}/{UNFINISHED}/scratch"

    def read_manifest(self) -> Manifest | None:
        try:
            data = self.filesystem.cat_file(f"{self.path}/{MANIFEST_FILE}")
        except FileNotFoundError:
            return None
        return Manifest.parse(data, f"{self.name}/{MANIFEST_FILE}")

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
        }

    def begin(self, job: Manifest) -> dict[int, Shard]:
        """Claim the folder for `job`, and return the shards that it already holds."""
        found, sizes = self.read_manifest(), self.file_sizes()
        if found is None and sizes.keys() - {UNFINISHED}:
            raise FileExistsError(
                f"{self.name} is not empty and holds no token shards; choose another folder"
            )
        if found is not None and (conflict := found.conflict_with(job)):
            raise FileExistsError(f"{self.name} holds shards {conflict}; choose another folder or delete it")
        # Without a manifest, nothing says which job any receipts belong to.
        self._remove(self._scratch if found else f"{self.path}/{UNFINISHED}")
        self.filesystem.makedirs(self._receipts, exist_ok=True)
        self.filesystem.makedirs(self._scratch, exist_ok=True)
        if found is None or found.options != job.options:
            self._write(MANIFEST_FILE, job.model_copy(update={"shards": found.shards if found else []}))
        shards = [*(found.shards if found else []), *self._read_receipts()]
        return {shard.number: shard for shard in shards if _is_present(shard, sizes)}

    def record(self, shard: Shard) -> None:
        self._write(f"{UNFINISHED}/receipts/{shard.number}.json", shard)

    def finish(self, manifest: Manifest) -> None:
        sizes = self.file_sizes()
        for shard in manifest.shards:
            if not _is_present(shard, sizes):
                raise OSError(f"{self.name} lacks {shard.files[0].name}; do all workers share this folder?")
        if manifest != self.read_manifest():
            self._write(MANIFEST_FILE, manifest)
        self._remove(f"{self.path}/{UNFINISHED}")

    def release_if_unused(self) -> None:
        """Withdraw the claim of a job that wrote nothing, so that a corrected command can use the folder."""
        with suppress(OSError):
            if self.file_sizes().keys() <= {MANIFEST_FILE, UNFINISHED}:
                self._remove(f"{self.path}/{UNFINISHED}")
                self._remove(f"{self.path}/{MANIFEST_FILE}")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local folder for files to `publish`, on the output's own disk if that is local."""
        parent = self._scratch if is_local(self.filesystem) else None
        try:
            with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
                yield Path(folder)
        except OSError as error:
            if error.filename or not error.errno:
                raise
            raise OSError(error.errno, error.strerror, self.name) from error  # A full disk names no file.

    def publish(self, file: Path, name: str) -> None:
        if is_local(self.filesystem):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
            os.replace(file, f"{self.path}/{name}")
        else:
            upload = f"{self._scratch}/{uuid.uuid4().hex}"
            self.filesystem.put_file(str(file), upload)
            self.filesystem.mv(upload, f"{self.path}/{name}")

    def _write(self, name: str, record: Record) -> None:
        with self.scratch() as scratch:
            (scratch / "record").write_bytes(record.model_dump_json(indent=1).encode() + b"\n")
            self.publish(scratch / "record", name)

    def _read_receipts(self) -> Iterator[Shard]:
        for path in self.filesystem.find(self._receipts):
            with suppress(ValueError):  # A damaged receipt only means that its shard is made again.
                yield Shard.model_validate_json(self.filesystem.cat_file(path))

    def _remove(self, path: str) -> None:
        if is_local(self.filesystem) and os.path.isdir(path):
            shutil.rmtree(path, ignore_errors=True)  # fsspec would take [ or * in the name for a glob.
        elif is_local(self.filesystem):
            Path(path).unlink(missing_ok=True)
        elif self.filesystem.exists(path):
            self.filesystem.rm(path, recursive=True)


def _is_present(shard: Shard, sizes: dict[str, int]) -> bool:
    return all(sizes.get(file.name) == file.size for file in shard.files)
