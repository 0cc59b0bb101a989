from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.cluster.vq import kmeans

from tdl.api import Basis, Components, Family, SpecError, Task, location_and_scale, option


@dataclass(frozen=True)
class KMeans(Family):
    """Gaussians of one width, on the centres of k-means clusters."""

    name: ClassVar[str] = "kmeans"
    plain: ClassVar[bool] = True
    clusters: int = option(16, doc="The most clusters.", least=1)
    width: float = option(0.4, doc="The Gaussians' width, in standard deviations.", above=0)

    def build(self, task: Task) -> Basis:
        table = task.table
        for column in table.columns:
            if column.gaps or not column.numeric:
                raise SpecError(f"kmeans needs numbers without gaps, unlike {column.name!r}")
        scales = np.array([location_and_scale(table, p)[1] for p in range(len(table.columns))])
        clusters = min(self.clusters, len(table.values))
        centres, _ = kmeans(table.values / scales, clusters, iter=1, rng=task.rng)
        components = Components.gaussians(table.columns, centres * scales, self.width * scales)
        return Basis(components, start=np.full(len(centres), 1 / len(centres)))
