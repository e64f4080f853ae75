"""Where TensorFlow runs, and on how many threads."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from stocktune.errors import InputError
from stocktune.trainables.learner import Hardware


def claim_device(hardware: Hardware) -> str:
    """Sets TensorFlow up for `hardware`, and names the device to work on."""
    # On graphs as lean as ours, the optimiser costs a trial more time than it saves.
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    # TensorFlow refuses changes once it has run anything: a process keeps its first settings.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(hardware.threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        gpus = tf.config.list_physical_devices("GPU")[:1] if hardware.gpu else []
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    if hardware.gpu and not tf.config.get_visible_devices("GPU"):
        raise InputError(
            "A trial was given a GPU, but TensorFlow sees none on its node. "
            'Install "tensorflow[and-cuda]" there, or set --gpus-per-trial 0.'
        )
    return "/GPU:0" if hardware.gpu else "/CPU:0"


def traced(function: Callable, inputs: Sequence[tf.TensorSpec], gpu: bool) -> Callable[..., np.ndarray]:
    """`function` as a graph of its own, which is freed with its owner."""
    # One operation after another, each on all the threads: quicker, and sums keep their order.
    executor = None if gpu else "SINGLE_THREADED_EXECUTOR"
    with tf.experimental.function_executor_type(executor):
        graph = tf.function(function, autograph=False).get_concrete_function(*inputs)

    def call(*arguments: tf.Tensor) -> np.ndarray:
        with tf.experimental.function_executor_type(executor):
            return graph(*arguments).numpy()

    return call
