"""The constants by which generators choose. `benchmarks/fit_cost_model` fits the first group."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CostModel:
    # What the estimate of a product is made of: cycles for one vector, unless it says otherwise.
    multiplies_per_cycle: float = 2
    loads_per_cycle: float = 1.7
    shortest_step: float = 5  # Of a register tile, which waits for its previous multiplies.
    vector_load: float = 2.2  # The least that each of a tile's vectors costs a step.
    stage: float = 3  # To copy the source into a block's padded rows.
    sweep: float = 5  # To take a sum through the ops that follow.
    comfortable_l2: float = 0.2  # The share that a block fills when those two cost double.
    block: float = 200  # To start a block of the result.
    near_weight_bytes_per_cycle: float = 200  # From L2, beyond what hides behind the multiplies.
    far_weight_bytes_per_cycle: float = 40  # From further away.
    weights_stage: float = 5  # To copy either operand of a weight gradient.
    weights_sum: float = 16  # To write a share's partial sums, and add them up later.
    weights_task: float = 1000  # To start a task of a weight gradient.
    winograd_transform: float = 130  # Of one tile, with its loads and stores.
    winograd_filter: float = 70  # To transform filters in the cache.
    winograd_filter_store: float = 10  # To write one point of transformed filters to memory.
    winograd_far_factor: float = 2  # For reading transformed filters that do not fit L2.
    winograd_weights_factor: float = 1.15  # For a tile's step, whose loop is short there.

    # Rougher cycles, for cutting work into tasks, and what decides between close estimates.
    task: float = 6000  # Below this, handing work to another thread costs more than it saves.
    access: float = 3  # A load or a store in a loop nest.
    partial_sum: float = 4  # To add one task's partial result to the others.
    depthwise_output: float = 8  # Beyond one for each tap.
    put_row: float = 50  # To find one row of a table.
    pair_sum: float = 2.5  # To add a register tile to a task's sums, when gradients are paired.
    pair_share: float = 100  # The work that repays each vector of one more copy of those sums.
    delays_per_task: float = 12  # A thread that is held up costs the others this fraction: 1/12.
    winograd_margin: float = 0.85  # The direct method rounds less, so it wins a near tie.

    # Shares of the caches, and the sizes that tiles are chosen for whatever the batch is.
    near_weights_l2: float = 1 / 3  # Weights that fill less are read at the near rate.
    unfetched_weights_l2: float = 0.3  # Weights that fill less need no prefetching.
    panel_l2: float = 0.16  # A chunk of a panel of weights, which every tile of a block reads.
    weights_sums_l2: float = 0.27  # A task's sums of a weight gradient.
    weights_sums_bytes: int = 280 << 10  # Their least size, up to twice that share.
    weights_panel_l1: float = 0.45  # A panel of staged rows, and a line of each source pixel.
    winograd_source_l2: float = 0.3  # A chunk of the transformed source.
    winograd_sums_l2: float = 0.6  # A task's sums at all points.
    depthwise_rows_l2: float = 0.25  # The ring of staged rows.
    typical_batch: int = 32
    typical_pixels: int = 7 * 7  # Where images are flattened to rows: the smallest usual map.

    def tile_step(self, scalars: int, vectors: int) -> float:
        """Cycles to multiply each of some scalars, broadcast, by each of some vectors."""
        products, loads = scalars * vectors, scalars + vectors
        busiest = max(products / self.multiplies_per_cycle, loads / self.loads_per_cycle)
        bound = max(busiest, self.shortest_step, self.vector_load * vectors)
        # The small terms only break ties, for the tile that leaves the most to spare.
        return bound + 0.03 * loads + 0.1 * vectors + 0.2
