"""The numbers that decide a fit's accuracy and its time, each with its reason."""

from dataclasses import dataclass

# Without a `size`, a model stops growing here: it is a summary, and the time goes with the bytes.
USUAL_SIZE = 65_536


@dataclass(frozen=True)
class Settings:
    """The defaults were chosen on the tuning tables that docs/benchmarks.md names."""

    # The family's option. Parameters raise the log density of the rows that they were fitted to,
    # which shows only beside the spread of that log density from row to row. So each row allows
    # `bytes_per_nat` / min_rows bytes for each nat of the spread. The AUC is then about 0.6.
    min_rows: int = 5
    bytes_per_nat: float = 1.35
    # Without a `size`, the bytes for each column and each square root of the rows. Errors are then
    # near the sampling noise. A split must also gain so many nats a byte.
    usual_price: float = 0.85
    usual_bytes: float = 8.0

    # The shares of the bytes that lookups and warps may take, which leaves most to the tree.
    lookup_share: float = 0.2
    warp_share: float = 0.4
    # A value that stands out gets knots. A number may have one such value for each so many bytes
    # of its equal part of the size, and always a few.
    spike_bytes: float = 40.0
    least_spikes: int = 12
    # An inequality is given up if keeping it moves a column's mean by more than this many of its
    # standard deviations, and this many of its standard errors too.
    sorting_shift: float = 0.15
    sorting_errors: float = 3.0
    # The squared error that is worth a knot, for each column, times the rows: ranges feel a
    # column's detail down to its sampling noise.
    range_tolerance: float = 3e-6
    # The same where only halfspaces are asked, and not times the rows: sums hardly feel detail.
    sum_tolerance: float = 3e-7

    # Imaginary rows that each state draws from a table's background, and has at its column's
    # typical width. They keep a state of few rows from closing in on them. All of a table's states
    # draw at most `table_fallback_rows`, since these rows fall in cells that cannot occur.
    fallback_rows: float = 0.05
    table_fallback_rows: float = 0.2
    width_rows: float = 3.0
    # The least width, in scores. Likelihood would spend states on detail that no range sees.
    narrowest: float = 0.02

    # A split's halves start this many widths from its centre, and the first leans this far towards
    # its seed. Masses get this many nats of noise too. Less leaves EM at the saddle for longer.
    parting: float = 0.9
    lean: float = 0.6
    nudge: float = 0.3
    # The nats that a split is taken to gain for each of its rows, beyond those that it is seen to.
    tie: float = 0.003
    # The least share of the states that a round splits, when few of the splits can stay.
    least_split: float = 0.5
    # EM's steps after a split and after the merges. Its batches have so many rows for each state
    # of the largest node, or for each entry of the largest table, but at most `most_per_state` for
    # each of all the states. Over a split's steps they grow from `first_batch` of that to 1.5.
    # An estimate that expects `patience` of a batch's rows moves halfway.
    split_steps: int = 12
    # With a set number of components no split is undone, so a poor one would last.
    flat_steps: int = 24
    merge_steps: int = 2
    batch_per_state: float = 5.0
    batch_per_entry: float = 1.0
    most_per_state: float = 10.0
    first_batch: float = 0.3
    least_batch: int = 2048
    most_batch: int = 30_000
    patience: float = 1.0
    # A batch's rows times the bytes, which is about its time, is at most this.
    batch_work: float = 4e9

    # What an entry is worth: its rows, times at most this many nats, less a discount for the other
    # entries that would take those rows (in a column's table, and in a link). One that holds all
    # of a rare label's rows gets the bonus.
    most_lift: float = 3.0
    entry_discount: tuple[float, float] = (0.5, 0.3)
    rare_bonus: float = 3.0
    # Before a round, a pair that draws this many rows through a background may get an entry. A
    # table gains at most this share of its entries and outcomes.
    least_flow: float = 0.3
    revived_share: float = 0.5
    # The least prices, in nats a byte, of a split and of an entry. An entry's is also at least
    # `entry_price` times the last round's likely price, so that entries cannot crowd out states.
    least_price: float = 0.0
    entry_price: float = 0.5
    least_entry: float = 0.2
    # A byte's price rises by this many times the bytes for each row (Hurvich & Tsai, 1989).
    correction: float = 1.0
    # Under so many states in a node, a split is free: its gain may show only after the next.
    # A fit to losses keeps that many, or one for so many rows, but a few even on a small table.
    free_states: int = 24
    rows_per_state: float = 100.0
    few_states: int = 3
    # A round multiplies the bytes by at most `growth`, and takes at most this share of those that
    # are left, so that later splits can compete for them. Rounds at the full size trade them.
    growth: float = 2.5
    closing: float = 0.6
    full_rounds: int = 8
    most_states: int = 4096
    # Structures race until they have this share of the bytes, within these limits.
    race_share: float = 0.3
    race_bytes: tuple[int, int] = (1000, 12_000)
    race_steps: int = 60
    # The share of the rows that is held out to stop a fit by likelihood, and the rounds that may
    # fail to improve it.
    held_share: float = 0.15
    held_rounds: int = 2
    # The last steps of EM see up to this many rows each, so that rare entries settle.
    last_steps: int = 3
    last_rows: int = 60_000

    # A column's end gets a spare state if its last row is over `far_distance` deviations beyond the
    # last but `far_rows`. Spares add at most this share to the states, and start this wide.
    far_distance: float = 5.0
    far_rows: int = 5
    spare_share: float = 0.25
    spare_width: float = 1.2

    # Parameters are rounded as if there were this many rows for each byte. Spare bytes go on finer
    # rounding, until its noise is that of `finest` times the table's rows.
    rounding_rows: float = 12.0
    finest: float = 30.0

    # The descent's steps, and the functions that each sees. A tree has the least steps, and one
    # node as many as `step_work` over its states times its columns. The rate falls to zero in a
    # straight line. Adam's two means span so many steps: with a longer memory, the first large
    # misses of rare groups slow all the later steps.
    most_steps: int = 1600
    step_work: float = 8e6
    least_steps: int = 400
    batch: int = 512
    rate: float = 0.08
    momentum: float = 10.0
    memory: float = 25.0
    # The shares of the descent at which parameters are rounded.
    rounding: tuple[float, ...] = (0.7, 0.8, 0.87, 0.92)
    # A tree that fills under `roomy` of its size is rounded so finely that this can wait until the
    # steps are small, and freeze less of their noise.
    late_rounding: tuple[float, ...] = (0.96, 0.97, 0.98, 0.995)
    roomy: float = 0.7
    # The shares of the descent at which approximations are corrected.
    refreshes: tuple[float, ...] = (0.0, 0.3, 0.65, 0.87)
    # EM's statistics take in a batch of so many rows every so many steps.
    steps_per_batch: int = 32
    descent_rows: int = 1024
    descent_patience: float = 20.0
    # Against a cell of a pair: the most that a mean weighs, and further factors for a margin, for
    # a bin of a number, and for a mean by label. Margins together weigh at least `margin_share`
    # times the cells. A column's labels share `labels_emphasis`, within `label_emphasis` each.
    mean_emphasis: float = 30.0
    margin_emphasis: float = 200.0
    margin_share: float = 1.0
    bin_emphasis: float = 10.0
    label_emphasis: tuple[float, float] = (3.0, 30.0)
    labels_emphasis: float = 60.0
    # A margin's target moves by this share of its residual a step, up to `margin_gain` times it.
    # At five times the rate, the targets oscillate.
    margin_rate: float = 0.03
    margin_gain: float = 100.0

    # The floor under any objective. Cross-tabs, if the spec has none, weigh this multiple of what
    # the objective would be at errors of 0.002 deviations; likelihood this multiple of theirs.
    floor_nll: float = 3e-6
    floor_deviance: float = 300.0
    # Where the goals are events with only noisy gradients, the floor weighs this much more.
    steadying: float = 100.0
    # The solver keeps each weight between these multiples of the descent's, which saw many more
    # functions than it does. It moves a mean by about as many deviations as it has room.
    least_weight: float = 0.9995
    most_weight: float = 1.0005
