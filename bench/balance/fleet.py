"""Workers on loopback addresses of their own, laid out as the operator would."""

import json
import random
import struct
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from ..report import Failure
from ..storage.client import COLLECTION, Client
from ..storage.process import Process

SHARDS = 16
REST_PORT, GRPC_PORT, PEER_PORT, METRICS_PORT = 6333, 6334, 6335, 9090


def field(number: int, value: int | float | bytes) -> bytes:
    """One protobuf field. Integers and lengths must be under 128."""
    if isinstance(value, float):
        return bytes([number << 3 | 5]) + struct.pack("<f", value)
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


@dataclass(frozen=True)
class Worker:
    process: Process
    address: str
    folder: Path
    sheaf: Path

    def control(self, method: str, request: bytes) -> None:
        options = [("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"{self.address}:{PEER_PORT}", options) as channel:
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            call = channel.unary_unary(f"/sheaf.v1.Control/{method}")
            try:
                call(request, timeout=30)
            except grpc.RpcError as error:
                raise Failure(f"{method}: {error}") from None

    def index_by(self, kind: str, m: int = 0) -> None:
        wiring = field(4, field(1, m)) if m else b""
        self.control("ProposeIndexing", field(1, kind.encode()) + field(3, 0.95) + wiring)

    def metric(self, name: str) -> float:
        lines = Client(self.address, METRICS_PORT).text("/metrics").splitlines()
        own = (line for line in lines if line.startswith(f"sheaf_worker_{name}{{"))
        return sum(float(line.split()[-1]) for line in own)

    def until_it_has(self, rows: int) -> None:
        def check() -> None:
            if (self.metric("rows"), self.metric("tail_rows")) != (rows, 0):
                raise Failure("they are not all on the device")

        self.process.until("the rows", check)

    def start(self, *words: object) -> "subprocess.Popen[str]":
        """Starts a command of `sheaf` that talks to this worker."""
        url = f"--url=http://{self.address}:{REST_PORT}"
        command = [str(self.sheaf), *map(str, words), url, "--output=json"]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env={})

    def start_queries(self, seconds: float, *flags: str) -> "subprocess.Popen[str]":
        queries, url = self.folder / "query.npy", f"http://{self.address}:{GRPC_PORT}"
        common = (f"--duration={seconds}s", f"--queries={queries}", f"--grpc-url={url}")
        return self.start("bench", "load", COLLECTION, *common, *flags)


def outcome(command: "subprocess.Popen[str]") -> Any:  # noqa: ANN401 (JSON)
    printed, said = command.communicate()
    if command.returncode != 0:
        raise Failure(f"`{command.args!r}` failed: {said}")
    report = json.loads(printed)
    if report.get("errors") or report.get("unsent"):
        raise Failure(f"queries went unanswered: {report}")
    return report


@dataclass(frozen=True)
class Index:
    """The points of `base.npy` in `folder`, which also holds the store."""

    sheaf: Path
    folder: Path
    rows: int
    dimensions: int

    @contextmanager
    def replicas(self, cores: Sequence[str], *flags: str) -> Iterator[list[Worker]]:
        """A ring of one worker on each of `cores`. The first time, it loads the points."""
        is_new = not (self.folder / "data").exists()
        with ExitStack() as stack:
            workers = [self.start(stack, f"w{at}", own, flags) for at, own in enumerate(cores)]
            if is_new:
                self.fill(workers)
            for worker in workers:
                worker.until_it_has(self.rows)
            yield workers

    def start(self, stack: ExitStack, name: str, cores: str, flags: Sequence[str]) -> Worker:
        address = ".".join(["127", *(str(random.randrange(1, 255)) for _ in range(3))])
        own = (
            f"--name={name} --index={COLLECTION} --dimensions={self.dimensions} --metric=Euclid "
            f"--device=cpu --bind={address} --advertise={address}"
        )
        places = (f"--data={self.folder / 'data'}", f"--cache-dir={self.folder / name}")
        program = self.sheaf.with_name("sheaf-worker")
        command = ("/usr/bin/taskset", "-c", cores, str(program), *own.split(), *places, *flags)
        return Worker(stack.enter_context(Process(command, {})), address, self.folder, self.sheaf)

    def fill(self, workers: Sequence[Worker]) -> None:
        shards, first = field(3, bytes(range(SHARDS))), workers[0]
        holders = (field(1, b"w%d" % at) + field(2, at) + shards for at in range(len(workers)))
        layout = field(1, 1) + field(2, SHARDS) + b"".join(field(3, it) for it in holders)
        first.process.until("a layout", lambda: first.control("ProposeLayout", layout))
        probe = Client(first.address, METRICS_PORT)
        first.process.until("readiness", lambda: probe.text("/readyz"))
        outcome(first.start("load", COLLECTION, self.folder / "base.npy"))

        def check() -> None:
            if any(worker.metric("log_tail_bytes") for worker in workers):
                raise Failure("the log has a tail")

        first.process.until("a checkpoint", check)
