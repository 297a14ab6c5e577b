"""Trains the paper's network in TensorFlow. No other module imports TensorFlow, which takes seconds."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from bids_asd.learning.predictors import Network
from bids_asd.runtime.arrays import Array

N_HIDDEN = 10
# Inputs are padded to a multiple of this, so that the loop is seldom compiled again.
INPUT_BLOCK = 32
BATCH = 256
N_BATCHES = 128
STEPS = 768
LEARNING_RATE = 0.04
WEIGHT_DECAY = 3e-4


def _descend(pixels: Any, labels: Any, start: Any) -> Any:
    """Train the parameters from `start` by Adam with a cosine schedule, as one compiled loop.

    `pixels` is (batches, inputs, batch) and `labels` (batches, batch). To keep the loop short, the parameters are one
    vector: the hidden layer's weights, then the output's weights, and last the output's bias.
    """
    n_inputs = pixels.shape[1]
    split = n_inputs * N_HIDDEN

    def take_step(step: Any, parameters: Any, first_moment: Any, second_moment: Any) -> tuple[Any, ...]:
        x, y = pixels[step % N_BATCHES], labels[step % N_BATCHES]
        with tf.GradientTape() as tape:
            tape.watch(parameters)
            hidden = tf.sigmoid(tf.matmul(tf.reshape(parameters[:split], (N_HIDDEN, n_inputs)), x))
            logits = tf.reduce_sum(hidden * parameters[split:-1, None], axis=0) + parameters[-1]
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, logits))
        gradient = tape.gradient(loss, parameters) + WEIGHT_DECAY * parameters
        first_moment = 0.9 * first_moment + 0.1 * gradient
        second_moment = 0.99 * second_moment + 0.01 * gradient**2
        done = tf.cast(step + 1, tf.float32)
        rate = LEARNING_RATE * (1 + tf.cos(np.pi * done / STEPS)) / 2
        parameters -= rate * first_moment / (1 - 0.9**done) / (tf.sqrt(second_moment / (1 - 0.99**done)) + 1e-8)
        return step + 1, parameters, first_moment, second_moment

    state = tf.constant(0), start, tf.zeros_like(start), tf.zeros_like(start)
    _, learned, _, _ = tf.while_loop(lambda step, *_: step < STEPS, take_step, state)
    return learned


@cache
def _compiled(n_inputs: int) -> Any:
    """`_descend`, compiled for this number of inputs."""
    # One thread a network keeps sums, and so results, the same for any --n-cpus.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.set_visible_devices([], "GPU")
    shapes = ((N_BATCHES, n_inputs, BATCH), (N_BATCHES, BATCH), ((n_inputs + 1) * N_HIDDEN + 1,))
    function = tf.function(_descend, input_signature=[*map(tf.TensorSpec, shapes)], autograph=False, jit_compile=True)
    return function.get_concrete_function()


def train_network(pixels: Array, is_fixated: Array, seed: int) -> Network:
    """Train ten sigmoid units and a logit, by cross-entropy, to tell which standardised (pixels, features) are fixated.

    The result is plain arrays, so applying it needs no TensorFlow.
    """
    rng = np.random.default_rng(seed)
    n_features = pixels.shape[1]
    # The last input is the bias.
    n_inputs = INPUT_BLOCK * (n_features // INPUT_BLOCK + 1)
    first_layer = rng.normal(0, 0.2, (N_HIDDEN, n_inputs))
    second_layer = rng.normal(0, 0.3, N_HIDDEN)
    start = np.concatenate([first_layer.ravel(), second_layer, [0]]).astype(np.float32)

    # Pixels are repeated to fill the batches, whose shape is compiled in.
    rows = np.resize(rng.permutation(len(pixels)), (N_BATCHES, BATCH))
    inputs = np.zeros((N_BATCHES, n_inputs, BATCH), dtype=np.float32)
    inputs[:, :n_features] = pixels.take(rows, axis=0).transpose(0, 2, 1)
    inputs[:, -1] = 1
    labels = is_fixated[rows].astype(np.float32)
    descend = _compiled(n_inputs)
    learned = descend(tf.constant(inputs), tf.constant(labels), tf.constant(start)).numpy()

    hidden = learned[: first_layer.size].reshape(first_layer.shape)
    output = learned[first_layer.size : -1]
    # A `Network` has tanh units, and sigmoid(a) = (1 + tanh(a / 2)) / 2.
    weights = [np.ascontiguousarray(hidden[:, :n_features].T / 2), output[:, None] / 2]
    biases = [hidden[:, -1] / 2, learned[-1:] + output.sum() / 2]
    return Network(weights, biases)
