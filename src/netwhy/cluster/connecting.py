"""Reaching a cluster, or starting one on this machine."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from netwhy.errors import NetwhyError
from netwhy.parts import Parts, T, cores

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = 20  # seconds, for the scheduler and for a first worker
_clients: dict[str, "Client"] = {}


def spread(cluster: object, parts: Sequence[T]) -> Parts[T]:
    """Hand small parts to a cluster: a Dask client, a scheduler's address, or "local"."""
    client = connect(cluster)
    from netwhy.cluster.dask_parts import DaskParts

    return DaskParts.spread(client, parts)


def connect(cluster: object) -> "Client":
    """The client for a cluster. It lasts until the process ends, since results stay with the workers."""
    try:
        from distributed import Client
    except ImportError as error:
        raise NetwhyError("A cluster needs Dask. Install netwhy with its extra `cluster`, or `all`.") from error
    if isinstance(cluster, Client):
        return _with_workers(cluster)
    address = str(cluster)
    if address not in _clients or _clients[address].status != "running":
        try:
            _clients[address] = Client(
                _local() if address == "local" else address, timeout=PATIENCE, set_as_default=False
            )  # type: ignore[no-untyped-call]
        except (OSError, ValueError, RuntimeError) as error:
            raise NetwhyError(f"Cannot reach a Dask scheduler at {address}: {error}. Check the address.") from error
    return _with_workers(_clients[address])


def _local() -> object:
    from distributed import LocalCluster

    return LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=cores(),
        threads_per_worker=1,
        env={"POLARS_MAX_THREADS": "1"},
        memory_limit=None,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def _with_workers(client: "Client") -> "Client":
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError as error:
        raise NetwhyError("The cluster has no workers. Start some with `dask worker ADDRESS`.") from error
    return client
