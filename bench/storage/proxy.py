"""A TCP proxy on loopback that makes a server seem far away."""

import asyncio
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

CHUNK_BYTES = 1 << 18
MAX_CHUNKS_IN_FLIGHT = 256


@contextmanager
def delayed(port: int, round_trip_seconds: float) -> Iterator[int]:
    """A port that leads to `port`, with half the delay each way and no limit on bandwidth."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # A process of its own, so that busy clients in this one add nothing to the delay.
        proxy = multiprocessing.get_context("spawn").Process(
            target=run, args=(listener, port, round_trip_seconds / 2), daemon=True
        )
        proxy.start()
        try:
            yield listener.getsockname()[1]
        finally:
            proxy.kill()
            proxy.join()


def run(listener: socket.socket, port: int, seconds: float) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio leaves Nagle's algorithm on for a socket that names no protocol.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with closing(writer), suppress(OSError, ExceptionGroup):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(far_writer):
                async with asyncio.TaskGroup() as tasks:
                    for source, sink in ((reader, far_writer), (far_reader, writer)):
                        line: Line = asyncio.Queue(MAX_CHUNKS_IN_FLIGHT)
                        tasks.create_task(take(source, line, seconds))
                        tasks.create_task(deliver(line, sink))

    async def serve() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(serve())


Line = asyncio.Queue[tuple[float, bytes]]
"""Chunks on their way, each with the time at which it arrives. An empty one is the end."""


async def take(source: asyncio.StreamReader, line: Line, seconds: float) -> None:
    chunk = b"start"
    while chunk:
        chunk = await source.read(CHUNK_BYTES)
        await line.put((time.monotonic() + seconds, chunk))


async def deliver(line: Line, sink: asyncio.StreamWriter) -> None:
    while True:
        due, chunk = await line.get()
        await asyncio.sleep(due - time.monotonic())
        if not chunk:
            return sink.write_eof()
        sink.write(chunk)
        await sink.drain()
