"""A rule's steps on a formula."""

from typing import Any

import numpy as np

from thalweg.kernels.compiler import called, kernel
from thalweg.kernels.interpreter import Machine, run, set_parameters, start
from thalweg.kernels.pointers import bare

SHORT_VECTOR = 8  # lanes: once half of them are used, the whole vector is quicker than one lane at a time


@called
def _mean_loss(
    machine: Machine, theta: Any, order: Any, begin: Any, end: int, gradient: Any, differentiate: Any
) -> float:
    """The mean loss of the rows `order[begin:end]`, and its gradient if asked for."""
    size, rows, total = machine.size, machine.rows, 0.0
    for index in range(size):
        gradient[index] = 0.0
    for top in range(begin, end, machine.lanes):
        lanes = min(machine.lanes, end - top)
        padded = lanes if 2 * lanes < SHORT_VECTOR else (lanes + SHORT_VECTOR - 1) & -SHORT_VECTOR
        set_parameters(machine, theta, padded)
        for column in range(machine.column_count):
            for lane in range(lanes):
                rows[machine.first_column + column, lane] = machine.columns[column, order[top + lane]]
        run(machine, differentiate, lanes, padded)
        for index in range(0 if differentiate else size, size + 1):
            part = 0.0
            for lane in range(lanes):
                part += rows[index, lane]
            if index < size:
                gradient[index] += part
            else:
                total += part
    for index in range(size):
        gradient[index] /= end - begin
    return total / (end - begin)


@kernel
def run_rule_on_tape(
    rule: Any, program: Any, state: Any, t: int, rates: Any, orders: Any, batch: int, path: Any
) -> None:
    """Take one step of `rule` for each of the `rates`, from step `t` on, projected onto the bounds.

    `state` has rows for theta, the rule's two slots, the bounds, and scratch. Epochs take their order of the
    data from the rows of `orders` in turn. `path` gets evenly spaced thetas, their losses and, if it has room
    for them, the gradient, velocity, squares and move of the update that led to each.
    """
    vectors, size, rows = bare(state), state.shape[1], orders.shape[1]
    theta, velocity, squares, lower, upper = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    probe, gradient, permutations = vectors[5], vectors[6], bare(orders)
    machine, (thetas, losses, updates) = start(*program), path
    record_every = len(rates) // len(losses)
    # On all rows the pass that gives a record's loss also gives the next step's gradient.
    reuses_gradient = batch >= rows and rule.lookahead() == 0
    order = begin = record = since_record = 0
    for step in range(len(rates)):
        if step == 0 or not reuses_gradient:
            for index in range(size):
                ahead = theta[index] + rule.lookahead() * velocity[index]
                probe[index] = min(max(ahead, lower[index]), upper[index])
            end = min(begin + batch, rows)
            _mean_loss(machine, probe, permutations[order], np.intp(begin), end, gradient, np.bool_(True))
        for index in range(size):
            move, velocity[index], squares[index] = rule.step(
                gradient[index], velocity[index], squares[index], rates[step], t + step
            )
            theta[index] = np.minimum(np.maximum(theta[index] + move, lower[index]), upper[index])
            if len(updates):
                updates[record, 0, index], updates[record, 1, index] = gradient[index], velocity[index]
                updates[record, 2, index], updates[record, 3, index] = squares[index], move
        begin += batch
        if begin >= rows:
            begin = 0
            order = order + 1 if order + 1 < len(orders) else 0
        since_record += 1
        if since_record == record_every:
            for index in range(size):
                thetas[record, index] = theta[index]
            losses[record] = _mean_loss(
                machine, theta, permutations[0], np.intp(0), rows, gradient, reuses_gradient
            )
            record, since_record = record + 1, 0
