"""The network that a run trains, and the grid that it trains on."""

from collections.abc import Mapping
from typing import Any

import torch

from monai_adaseg.data import Cohorts, Plan
from monai_adaseg.models import SavedModel
from monai_adaseg.networks.architecture import Architecture, input_multiple


class Blueprint:
    """
    Builds the network, and rounds the plan's window to what that network accepts.

    Args:
        description: see :meth:`Architecture.named`.
        plan: derived from the data, or that of ``start``.
        cohorts: the run's cases.
        seed: of the first weights, and of those of any companion network that is built next.
        start: a model whose network and weights are taken instead of ``description``.
    """

    def __init__(
        self,
        description: Mapping[str, Any] | str,
        plan: Plan,
        cohorts: Cohorts,
        seed: int = 0,
        start: SavedModel | None = None,
    ) -> None:
        torch.manual_seed(seed)
        if start is None:
            self.architecture = Architecture.named(description, plan.spatial_dims, plan.num_classes)
            self.network = self.architecture.build()
            expected = plan.for_network(plan.multiple)
            plan = plan.in_multiples(input_multiple(self.network, expected, plan.network_window, plan.num_classes))
        else:
            self.architecture = start.architecture
            self.network = start.network()
        self.plan = plan.for_arrays_like(cohorts.served_facts)
