"""Classify Zalando's Fashion-MNIST by attention: images are the keys, one-hot labels the values."""

import argparse
import gzip
import json
import os
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
from numpy.typing import NDArray

URL = os.environ.get("SHEAF_URL", "http://127.0.0.1:6333")
IMAGES, LABELS = "fashion-images", "fashion-labels"
BATCH = 1_000
# Cosines of similar images differ by hundredths, so it takes a large scale to tell them apart.
SCALE = 200


def call(method: str, path: str, body: object = None) -> Any:  # noqa: ANN401 (JSON)
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"{URL}/collections/{path}", data, method=method)) as response:
        return json.load(response)["result"]


def read(folder: Path, part: str, count: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28)
    return pixels[:count], np.frombuffer(labels, np.uint8, offset=8)[:count]


def store(name: str, distance: str, vectors: NDArray[np.uint8]) -> None:
    call("DELETE", name)
    call("PUT", name, {"vectors": {"size": vectors.shape[1], "distance": distance}})
    for first in range(0, len(vectors), BATCH):
        rows = vectors[first : first + BATCH].tolist()
        batch = {"ids": list(range(first, first + len(rows))), "vectors": rows}
        call("PUT", f"{name}/points", {"batch": batch})


def accuracy(images: NDArray[np.uint8], labels: NDArray[np.uint8], top: int | None) -> float:
    # A Cosine collection stores vectors of length 1, and queries are used as they are.
    queries = images / np.linalg.norm(images, axis=1, keepdims=True)
    guesses = []
    for first in range(0, len(queries), BATCH):
        batch = queries[first : first + BATCH].round(6).tolist()
        body = {"queries": batch, "values": LABELS, "scale": SCALE, "top": top}
        # Each output holds the probabilities of the ten classes.
        guesses += [np.argmax(it) for it in call("POST", f"{IMAGES}/attention", body)["outputs"]]
    return float(np.mean(labels == guesses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--train", type=int, default=60_000, help="images to store")
    parser.add_argument("--test", type=int, default=10_000, help="images to classify")
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} is missing: install Debian's dataset-fashion-mnist")

    images, labels = read(args.data, "train", args.train)
    store(IMAGES, "Cosine", images)
    store(LABELS, "Dot", np.eye(10, dtype=np.uint8)[labels])
    tests = read(args.data, "t10k", args.test)
    print(f"Attending to all {len(images):,} images: {accuracy(*tests, top=None):.1%} right")
    print(f"Attending to the nearest 10: {accuracy(*tests, top=10):.1%} right")


if __name__ == "__main__":
    main()
