"""Minimise a sum of terms by L-BFGS, with a guess at the curvature for each unknown."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

MEMORY = 6
MOST_HALVINGS = 12
SETTLED = 1e-4  # the last steps' gain over the cost
Values = dict[str, Tensor]


@dataclass(frozen=True)
class Unknown:
    start: Tensor
    step: Callable[[Tensor], Tensor]  # from a gradient to a step downhill: roughly the inverse Hessian
    longest: float = torch.inf  # of any element's step


def solve(
    cost: Callable[[Values], Tensor], unknowns: Mapping[str, Unknown], steps: int
) -> tuple[Values, list[float]]:
    """The best values, and the cost before and after each step."""
    sizes = [unknown.start.numel() for unknown in unknowns.values()]

    def named(flat: Tensor) -> Values:
        parts = zip(unknowns.items(), flat.split(sizes), strict=True)
        return {name: part.view(unknown.start.shape) for (name, unknown), part in parts}

    def evaluate(flat: Tensor) -> tuple[float, Tensor]:
        values = {name: value.detach().requires_grad_() for name, value in named(flat).items()}
        total = cost(values)
        slopes = torch.autograd.grad(total, list(values.values()))
        return total.item(), torch.cat([slope.flatten() for slope in slopes])

    def precondition(flat: Tensor) -> Tensor:
        return torch.cat([unknowns[name].step(part).flatten() for name, part in named(flat).items()])

    place = torch.cat([unknown.start.detach().flatten() for unknown in unknowns.values()])
    value, slope = evaluate(place)
    eased, costs, gain = precondition(slope), [value], 0.5
    memory: deque[tuple[Tensor, Tensor, Tensor, float]] = deque(maxlen=MEMORY)
    for _ in range(steps):
        way = _direction(slope, eased, memory, gain)
        too_long = max(float(part.abs().max()) / unknowns[name].longest for name, part in named(way).items())
        way.mul_(-1 / max(too_long, 1))
        for _ in range(MOST_HALVINGS):
            new_value, new_slope = evaluate(place + way)
            if new_value < value:
                break
            way.mul_(0.4)
        else:
            break
        new_eased = precondition(new_slope)
        change, eased_change = new_slope - slope, new_eased - eased
        if (curvature := float(change @ way)) > 0:
            memory.append((way, change, eased_change, curvature))
            gain = curvature / max(float(change @ eased_change), 1e-30)
        place, value, slope, eased = place + way, new_value, new_slope, new_eased
        costs.append(value)
        if len(costs) > 5 and costs[-6] - value < 5 * SETTLED * abs(value):
            break
    return named(place), costs


def _direction(
    slope: Tensor, eased: Tensor, memory: deque[tuple[Tensor, Tensor, Tensor, float]], gain: float
) -> Tensor:
    """The two-loop recursion. Preconditioned changes are kept, so that a step preconditions only once."""
    slope, way, shares = slope.clone(), eased.clone(), []
    for step, change, eased_change, curvature in reversed(memory):
        shares.append(float(step @ slope) / curvature)
        slope.sub_(change, alpha=shares[-1])
        way.sub_(eased_change, alpha=shares[-1])
    way.mul_(gain)
    for step, change, _, curvature in memory:
        way.add_(step, alpha=shares.pop() - float(change @ way) / curvature)
    return way
