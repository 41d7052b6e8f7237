"""Findings and maps that can always be made again. No failure here is an error: the work is only done twice."""

import json
import logging
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from annotator.labels.findings import Map
from annotator.project.finding_table import FindingTable

VERSION = 2
KEPT_MAPS = 400  # the most recent ones; about 200 kB each for a photo of 1024×768
GAMMA = np.dtype([("id", "<i8"), ("value", "<f4")])

_SCHEMA = f"""BEGIN;
CREATE TABLE IF NOT EXISTS audits (model, image, summary, records, texts, gamma, PRIMARY KEY (model, image));
CREATE TABLE IF NOT EXISTS verdicts (model PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS maps (key PRIMARY KEY, cell, width, cells);
CREATE TABLE IF NOT EXISTS counts (model, image, stamp, count, PRIMARY KEY (model, image));
PRAGMA user_version = {VERSION};
COMMIT"""

logger = logging.getLogger(__name__)


class Source(NamedTuple):
    """The files that an audit saw. Equal stamps save reading them; the digests decide."""

    image_stamp: str
    image_digest: str
    label_stamp: str
    label_digest: str


@dataclass(frozen=True, eq=False)
class Audited:
    """One image's audit. `table` and `gamma` may be newer than `edit`, from reruns round later edits."""

    table: FindingTable
    gamma: np.ndarray  # (N,) GAMMA, in the order of the ids
    source: Source
    edit: int  # the image's edit number at its last audit as a whole
    refreshed: int  # and at its last rerun
    stated: int  # and when the findings' states were last worked out
    points: int
    count: float
    agreement: float
    step: int  # the log's last step at its last audit as a whole; -1 once a neighbour's label file has changed
    region: str  # the digest of the region of interest that was drawn then
    distances: Sequence[int]
    outside: int


class Cache:
    """Safe for any thread, and for several processes. The file is made on the first write."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self._path = path
        self._writable = writable
        self._closed = False  # a worker may still hand in a result afterwards
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            self._closed = True

    def audits(self, model: str) -> dict[str, Audited]:
        audits = {}
        for image, summary, records, texts, gamma in self._read(
            "SELECT image, summary, records, texts, gamma FROM audits WHERE model = ?", model
        ):
            try:
                source, *figures = json.loads(summary)
                table = FindingTable.decode(records, texts)
                audits[image] = Audited(table, np.frombuffer(gamma, GAMMA), Source(*source), *figures)
            except (TypeError, ValueError):
                logger.warning("%s: the findings of %s are damaged, and will be made again", self._path, image)
        return audits

    def save_audits(self, audits: Mapping[tuple[str, str], Audited | None]) -> None:
        """By model and image. None forgets an audit."""
        rows, forgotten = [], []
        for (model, image), audit in audits.items():
            if audit is None:
                forgotten.append((model, image))
                continue
            summary = [audit.source, audit.edit, audit.refreshed, audit.stated, audit.points]
            summary += [audit.count, audit.agreement, audit.step, audit.region, audit.distances, audit.outside]
            rows.append((model, image, json.dumps(summary), *audit.table.encode(), audit.gamma.tobytes()))
        self._write("REPLACE INTO audits VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._write("DELETE FROM audits WHERE model = ? AND image = ?", forgotten)

    def counts(self, model: str) -> list[tuple[str, str, float]]:
        """The name, the file's stamp and the predicted count of the frames that were counted and not audited."""
        return self._read("SELECT image, stamp, count FROM counts WHERE model = ?", model)

    def save_count(self, model: str, image: str, stamp: str, count: float) -> None:
        self._write("REPLACE INTO counts VALUES (?, ?, ?, ?)", [(model, image, stamp, count)])

    def verdict(self, model: str) -> dict:
        """What was last concluded about the data set as a whole."""
        rows = self._read("SELECT value FROM verdicts WHERE model = ? AND json_valid(value)", model)
        return json.loads(rows[0][0]) if rows else {}

    def save_verdict(self, model: str, verdict: dict) -> None:
        self._write("REPLACE INTO verdicts VALUES (?, ?)", [(model, json.dumps(verdict, default=float))])

    def map(self, key: str) -> Map | None:
        for cell, width, cells in self._read("SELECT cell, width, cells FROM maps WHERE key = ?", key):
            return Map(np.frombuffer(cells, "<f4").reshape(-1, width), cell)
        return None

    def save_map(self, key: str, grid: Map) -> None:
        row = (key, float(grid.cell), grid.values.shape[1], grid.values.astype("<f4").tobytes())
        self._write("REPLACE INTO maps VALUES (?, ?, ?, ?)", [row])
        self._write("DELETE FROM maps WHERE rowid <= (SELECT max(rowid) FROM maps) - ?", [(KEPT_MAPS,)])

    def _read(self, query: str, *values: object) -> list[tuple]:
        with self._lock:
            if self._closed or not self._path.exists():
                return []
            try:
                return self._connect().execute(query, values).fetchall()
            except sqlite3.Error as error:
                self._give_up(error)
                return []

    def _write(self, statement: str, rows: list) -> None:
        with self._lock:
            if not rows or not self._writable or self._closed:
                return
            try:
                with self._connect() as db:
                    db.executemany(statement, rows)
            except sqlite3.Error as error:
                self._give_up(error)

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = sqlite3.connect(self._path, timeout=10, check_same_thread=False)
            self._db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                self._db.executescript(_SCHEMA)
            elif version != VERSION:
                raise sqlite3.DatabaseError(f"it has format {version}")
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _give_up(self, error: Exception) -> None:
        logger.warning("%s: the cache cannot be used: %s", self._path, error)
        self._disconnect()
        if self._writable and type(error) is sqlite3.DatabaseError:  # damaged, as against busy or full
            try:
                self._path.unlink()
            except OSError as failure:
                logger.warning("%s: cannot be removed: %s", self._path, failure.strerror)
