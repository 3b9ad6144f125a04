"""The purposes for which a fit draws random numbers. With the seed, each gives a stream of its own."""

from enum import IntEnum


class Stream(IntEnum):
    """The number of each purpose, which `Run.generator` combines with the seed.

    Changing a number changes the model that a seed gives. Purposes that do not interfere may share a number.
    """

    SAMPLE = 0
    INNER_SPLIT = 1
    BATCHES = 2
    CONDENSING = 3
    PERCEPTRON_ORDER = 4
    STEP_FOLDS = 5
    KMEANS_SEEDS = 5
    MIXTURE_SEEDS = 6
    KERNEL_CENTERS = 6
    INITIAL_WEIGHTS = 7
    DROPOUT = 8
    BASIS_CENTERS = 9
    VOTERS = 10
    REFERENCE_CLOUD = 11
    USERS_CODE = 13
    TRAINING_ROWS = 14
    TREES = 15
    CROSSED_COLUMNS = 16
    SHUFFLED_LABELS = 16
