"""Snapshots through Qdrant's client."""

from datetime import UTC, datetime, timedelta

import pytest
from qdrant_client import QdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse


def test_a_full_snapshot_is_taken_listed_and_deleted(sheaf: QdrantClient) -> None:
    taken = sheaf.create_full_snapshot()
    assert taken is not None and taken.creation_time is not None
    created = datetime.fromisoformat(taken.creation_time).replace(tzinfo=UTC)
    assert abs(datetime.now(UTC) - created) < timedelta(minutes=10)
    assert sheaf.list_full_snapshots() == [taken]

    assert sheaf.delete_full_snapshot(taken.name)
    assert sheaf.list_full_snapshots() == []
    with pytest.raises(UnexpectedResponse) as raised:
        sheaf.delete_full_snapshot(taken.name)
    assert raised.value.status_code == 404


def test_a_snapshot_of_one_collection_is_refused_by_name(sheaf: QdrantClient) -> None:
    with pytest.raises(UnexpectedResponse) as raised:
        sheaf.create_snapshot("docs")
    assert "of one collection is not supported" in raised.value.structured()["status"]["error"]
