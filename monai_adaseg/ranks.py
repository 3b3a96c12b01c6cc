"""The processes of a distributed job. Outside one, there is a single process of rank 0."""

import torch.distributed as dist


def rank_and_world_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def from_first_rank[Value](value: Value) -> Value:
    """The first process's ``value``. The others wait for it."""
    shared = [value]
    if rank_and_world_size()[1] > 1:
        dist.broadcast_object_list(shared)
    return shared[0]


def wait_for_other_ranks() -> None:
    if rank_and_world_size()[1] > 1:
        dist.barrier()
