"""Where TensorFlow runs, and on how many threads."""

from collections.abc import Callable
from contextlib import suppress

import tensorflow as tf

from stocktune.trainables.learner import Hardware


def claim_device(hardware: Hardware) -> str:
    """Sets TensorFlow up for `hardware`, and names the device to work on."""
    # TensorFlow refuses changes once it has run anything: a process keeps its first settings.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(hardware.threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        gpus = tf.config.list_physical_devices("GPU")[:1] if hardware.gpu else []
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    return "/GPU:0" if hardware.gpu else "/CPU:0"


def traced(function: Callable, *inputs: tf.TensorSpec) -> Callable:
    """`function` as a graph of its own, which is freed with its owner."""
    return tf.function(function, autograph=False).get_concrete_function(*inputs)
