import numpy as np
import pytest
import torch

from oneshot.config.schema import LAYERS, Config
from oneshot.data.randomness import stream
from oneshot.nn.network import new_network
from oneshot.training import schedule
from oneshot.training.optimiser import LayerwiseSGD

PAPER = Config.of({"recipe": "paper"})


def test_three_steps_follow_the_papers_rule_for_each_layer():
    own = {
        name: {"learning_rate": 0.01 * (i + 1), "momentum": 0.18 * i, "l2": 0.02 * i}
        for i, name in enumerate(LAYERS)
    }
    config = PAPER.replace(own | {"fc.width": 4, "schedule.momentum_ramp": 4})
    network = new_network(config, stream(0, "test"))
    optimiser, generator = LayerwiseSGD(config, network), np.random.default_rng(0)
    parameters = [(name, p) for name, block in network.by_layer() for p in block.parameters()]
    weights = [p.detach().double().numpy() for _, p in parameters]
    velocities = [0.0] * len(weights)
    for epoch in range(3):
        optimiser.start_epoch(epoch)
        for i, (name, parameter) in enumerate(parameters):
            gradient = generator.normal(size=parameter.shape)
            parameter.grad = torch.empty_like(parameter).copy_(torch.tensor(gradient))
            rate, final, l2 = own[name].values()
            momentum = min(final, 0.5 + (final - 0.5) * epoch / 4)
            penalty = 2 * l2 * weights[i] if parameter.dim() > 1 else 0
            velocities[i] = momentum * velocities[i] - rate * 0.99**epoch * (gradient + penalty)
            weights[i] = weights[i] + velocities[i]
        optimiser.step()
    for (_, parameter), expected in zip(parameters, weights, strict=True):
        np.testing.assert_allclose(parameter.detach().numpy(), expected, atol=1e-6)


def test_rates_fall_by_one_percent_an_epoch():
    rates = [schedule.learning_rate(PAPER.fc, PAPER.schedule, epoch) for epoch in (0, 1, 100)]
    assert rates == pytest.approx([0.01, 0.0099, 0.00366032])


def test_momentum_rises_in_a_line_from_a_half():
    momenta = [schedule.momentum(PAPER.fc, PAPER.schedule, epoch) for epoch in (0, 5, 10, 20, 99)]
    assert momenta == pytest.approx([0.5, 0.6, 0.7, 0.9, 0.9])


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_muon_steps_along_the_gradients_singular_vectors_whatever_its_size(scale):
    config = Config.of({"schedule.muon": True, **{f"{name}.l2": 0 for name in LAYERS}})
    network, generator = new_network(config, stream(0, "test")), stream(1, "test")
    before = {}
    for parameter in network.parameters():
        gradient = scale * torch.randn(parameter.shape, generator=generator)
        parameter.grad = torch.empty_like(parameter).copy_(gradient)
        before[parameter] = parameter.detach().clone(), gradient
    LayerwiseSGD(config, network).step()
    for name, block in network.by_layer():
        weight, gradient = before[block.linear.weight]
        step = (weight - block.linear.weight.detach()).flatten(1) / 0.05
        if name.startswith("conv"):
            left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
            sizes = left.T @ step @ right.T
            assert torch.allclose(sizes, sizes.diag().diag(), atol=1e-3)
            assert 0.6 < sizes.diag().min() < sizes.diag().max() < 1.25
        else:
            assert torch.allclose(step, 1.9 * gradient, rtol=1e-3, atol=1e-5)
