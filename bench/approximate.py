"""What the benchmarks of IVF and HNSW share: data, recall, timing, and running a program."""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import blas
from bench.datasets import nearest
from bench.report import Failure, Figure

K = 10
RECALLS = (0.90, 0.95, 0.99)
ALL_RECALLS = f"--recall={','.join(map(str, RECALLS))}"
PASSES = 3  # as in `sheaf bench search`
TUNING_QUERIES = 2_000

Matrix = NDArray[np.float32]
Search = Callable[[Matrix], NDArray[np.integer]]


class Data:
    def __init__(self, folder: Path) -> None:
        self.base: Matrix = np.load(folder / "base.npy")
        self.queries: Matrix = np.load(folder / "query.npy")
        self.truth = np.load(folder / "truth.npy")[:, :K]

    def recall(self, found: NDArray[np.integer]) -> float:
        """Of the first queries. As in `sheaf bench search`, a tie with the tenth counts."""
        truth = self.truth[: len(found)]
        right = (found[:, :, None] == truth[:, None]).any(axis=2)
        queries, places = np.nonzero(~right & (found >= 0) & (found < len(self.base)))
        wrong, last = (
            np.square(self.base[rows] - self.queries[queries]).sum(axis=1, dtype=np.float64)
            for rows in (found[queries, places], truth[queries, -1])
        )
        return float((right.sum() + (wrong == last).sum()) / found.size)


def rows_in(folder: Path) -> int:
    return len(np.load(folder / "base.npy", mmap_mode="r"))


@contextmanager
def head(folder: Path, rows: int, queries: int | None = None) -> Iterator[Path]:
    """A folder with the first `rows`, which are in random order, and the first `queries`."""
    base = np.array(np.load(folder / "base.npy", mmap_mode="r")[:rows])
    asked = np.load(folder / "query.npy")[:queries]
    with tempfile.TemporaryDirectory() as small:
        for name, array in (("base", base), ("query", asked), ("truth", nearest(base, asked))):
            np.save(f"{small}/{name}.npy", array)
        yield Path(small)


def rate(search: Search, batches: list[Matrix], clock: Callable[[], float], passes: int) -> float:
    def seconds() -> float:
        start = clock()
        for batch in batches:
            search(batch)
        return clock() - start

    return sum(map(len, batches)) / min(seconds() for _ in range(passes))


def run(command: list[str], **variables: str) -> Any:  # noqa: ANN401 (JSON)
    """What `command` prints, with its libraries held to one thread."""
    environment = blas.environment(1)
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment | variables, check=False)
    if done.returncode != 0:
        raise Failure(f"`{' '.join(command)}` ended with {done.returncode}")
    return json.loads(done.stdout)


def run_sheaf(sheaf: Path, folder: Path, *flags: str) -> Any:  # noqa: ANN401 (JSON)
    command = [str(sheaf.absolute()), "bench", "search", str(folder)]
    return run([*command, "--threads=1", "--output=json", *flags])


def speed_figures(name: str, ratios: list[float]) -> Iterator[Figure]:
    cells, mean = f"{len(ratios)} cells", statistics.geometric_mean(ratios)
    yield Figure(f"{name}, geometric mean", cells, mean, "x", "at least", 1.5)
    yield Figure(f"{name}, worst cell", cells, min(ratios), "x", "at least", 1)


def recall_figure(name: str, cells: list[tuple[str, float, float]]) -> Figure:
    """A cell is the name of some data, a target and the recall."""
    data, target, recall = max(cells, key=lambda it: it[1] - it[2])
    got, under = f"{data}: {recall:.4f} for {target}", 100 * (target - recall)
    return Figure(name, got, under, " points", "at most", 1)


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--sheaf", type=Path, default=Path("target/release/sheaf"))
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    args = parser.parse_args()
    if not args.sheaf.is_file():
        parser.error(f"{args.sheaf} is missing: run `cargo build --release`")
    for folder in args.folders:
        if not (folder / "base.npy").is_file():
            parser.error(f"{folder} has no base.npy: see bench/datasets.py")
    return args
