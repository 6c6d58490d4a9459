"""Every number that `auto` decides by. The guarantee depends on the first two alone.

A rate is the newest round's part in a running mean. A typical value is the q-th smallest.
"""

# The guarantee

GUARD = 2.0
"""The guard's radius, in units of its bound. At 1 it would just admit the plain mean of n
honest workers; twice that leaves room for shares that are right but unequal."""
OVERSIZE = 1000.0
"""A report is shortened to this many typical squared lengths, so a momentum forgets the wildest
one in a few dozen rounds. The gradient of a site with one class of many stays well below it."""

# Memory

MOMENTUM = 0.9
"""β for one local step. It divides the variance, which attackers hide in, by 19."""
SHORT_RATE = 0.1
"""For what has to follow the gradients as fast as the momenta do."""
LONG_RATE = 0.02
"""For what has to outlast the momenta's noise: five times their memory."""
SLOW_RATE = 0.002
"""For a sign that is faint in each round: with batches of one row it takes hundreds."""
PEAK_GROWTH = 10.0
"""A squared length counts for at most this many peaks, so one round can at most double the peak."""
ROUNDING = 1e-5
"""Of a squared length: what sums of float32 products can be off by."""

# Shares

EXTRA_PULL, MOST_EXTRA_PULL = 0.15, 3.0
"""Typical lengths that the workers may pull beyond one each: for each worker present, and in all.
The only holder of a class, among 20, needs about 2. One attacker of three must not match two."""
FAR_COMPANY = 0.2
"""Of the workers. With so many others far out, one that is far out keeps half of its pull.
A few honest sites are far out in any skewed cluster."""
NARROWING = 0.7
"""Of the most that the typical offset has been. A site within that is not far out: the sites that
are learned first get short offsets, and the others have not changed."""
QUIET = 12.0
"""A worker whose squared surprises are this many times under the typical ones sets no scale."""
BLOC = 1.3
"""A direction holds a bloc if its variance is this many times what a typical worker lies in.
Independent workers reach about 1.2 by chance."""
BLOC_EDGE = 4.0
"""A worker is fully a member at this many typical squared distances from the median."""
BLOC_POWER = 3.0
"""Above 1, a bloc that leans harder keeps less pull in all."""
BLOC_TURNS = 2
"""A bloc raises the very limit that it is held to. The second turn measures that without it."""
DRIVE_POWER = 4.0
"""At most. Among several, a worker that drives twice as hard as a typical one keeps a 16th."""
DISCORD = 0.5
"""Over √n: so far under the usual cosine a worker starts to lose its share, and at twice this it
has none. Skewed honest sites stay within it."""
FAINT_ACCORD = 0.04
"""One round with a usual cosine of 0.2. Less agreement than this says little about who opposed."""
LEAST_SHARE = 1e-4
"""Keeps the shares from adding up to nothing."""

# Evidence

GRACE = 5
"""Rounds before the first exclusion. A standard error from so few rounds counts double."""
ERRORS = 5.0
"""Standard errors that accuse: one chance in three million at each look."""
STRIKES, MOST_STRIKES = 8, 32
"""Failed rounds, less sound ones, that accuse; and the most that a worker has to live down."""
NOISY = 25.0
"""Typical squared surprises that fail a round: noise five times as long as the others'."""
NOISY_PEAK = 2.0
"""A noisy or loud worker must exceed this many peaks too, which the hardest rows do not."""
LOUD, LOUD_ROUNDS = 4.0, 10
"""Typical squared surprises that are loud on average; after so few rounds it takes their square."""
LOUD_PEAK = 3.0
"""Or it must once have reached this many, since a liar's gradients die down with the others'."""
LOUD_ERRORS = 2.5
"""Standard errors of agreement that clear a loud worker for good. One that is already excluded
needs ERRORS, since chance reaches this many in one long run of ten."""
LOUD_OVERLAP = 20.0
"""Small shards differ in their noise: the limit doubles for one of this many batches."""
CLAIM_SLACK = 10.0
"""Noise added for privacy rarely has this many times its expected square, even in one dimension."""
OWN_NOISE = 2.0
"""A worker's own noise counts in its favour up to this many typical variances."""
RISE = 0.5
"""Of the majority's progress. Reversed labels give 1 to 3, and a site that only differs below 0."""
CLIMB = 1.5
"""Of the same. Reversed labels give 2.5 to 4 and a hospital with harder cases less than 1."""
MOST_WINDFALL = 3.0
"""Where a bloc has gained at others' cost, a risen loss needs up to this times the evidence."""
CHANCE = 2.0
"""Standard deviations by which a shard's loss may differ from that of all rows."""
SPREADS = 4.0
"""Where the sites fare very differently, an accused lies this many times as far out as most."""
ECHO = 0.25
"""Of the cosine that a worker has with each of the others if it sends their mean, reversed."""
READMISSION = 0.5
"""An excluded worker comes back below this ratio, so that it does not go in and out."""

# What is shown

UNUSUAL_LENGTH = 2.0
"""Typical lengths of an offset that make a worker unusual. Even shards stay below 1.5."""
CLIPPED = 0.5
"""A worker with less than this share is clipped, and in time unusual."""
ORDINARY = 0.75
"""Of what made it unusual, below which it no longer is."""

# Cost

EARLY_ROUNDS = 20
"""These rounds all have a review, since the gradients change fastest in them."""
REVIEW_PERIOD = 4
"""Rounds between later reviews of the long means, which change little in that time."""
CHEAP_SEATS = 200
"""With m seats and more than these, reviews and comparisons of surprises are m / 200 as rare."""
