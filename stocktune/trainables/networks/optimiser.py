"""Each optimiser as one fused operation on the whole weight vector, with Keras's default constants."""

import tensorflow as tf

_EPSILON = 1e-7


class Optimiser:
    def __init__(self, name: str, weights: tf.Variable) -> None:
        self._name = name
        self._weights = weights
        self._momentum = tf.Variable(tf.zeros_like(weights))
        self._squares = tf.Variable(tf.zeros_like(weights))

    def apply(self, gradient: tf.Tensor, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        """`update` counts from 1."""
        common = {"var": self._weights.handle, "grad": gradient, "lr": learning_rate}
        momentum, squares = self._momentum.handle, self._squares.handle
        if self._name == "sgd":
            tf.raw_ops.ResourceApplyKerasMomentum(**common, accum=momentum, momentum=0.9)
        elif self._name == "rmsprop":
            tf.raw_ops.ResourceApplyRMSProp(**common, ms=squares, mom=momentum, rho=0.9, momentum=0.0, epsilon=_EPSILON)
        else:
            tf.raw_ops.ResourceApplyAdam(
                **common,
                m=momentum,
                v=squares,
                beta1=0.9,
                beta2=0.999,
                beta1_power=0.9**update,
                beta2_power=0.999**update,
                epsilon=_EPSILON,
                use_nesterov=self._name == "nadam",
            )
