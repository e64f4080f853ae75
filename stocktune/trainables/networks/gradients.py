"""Hand-written gradients. `tf.custom_gradient` would keep every graph alive in a global registry."""

from collections.abc import Callable, Sequence

import tensorflow as tf

_NAME = "StocktuneWrittenGradient"


def with_gradient(
    output: tf.Tensor, inputs: Sequence[tf.Tensor], backward: Callable[[tf.Tensor], Sequence[tf.Tensor]]
) -> tf.Tensor:
    """`output`, for which `tf.gradients` calls `backward` to get the gradients of `inputs`."""
    if tf.executing_eagerly():
        return output
    graph = output.graph
    with graph.gradient_override_map({"IdentityN": _NAME}):
        marked = tf.identity_n([tf.stop_gradient(output), *inputs])[0]
    graph.add_to_collection(marked.name, backward)
    return marked


@tf.RegisterGradient(_NAME)
def _call_backward(operation: tf.Operation, d_output: tf.Tensor, *unused: tf.Tensor) -> list[tf.Tensor | None]:
    (backward,) = operation.graph.get_collection(operation.outputs[0].name)
    return [None, *backward(tf.convert_to_tensor(d_output))]
