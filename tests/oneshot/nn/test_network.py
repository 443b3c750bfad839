import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from oneshot.config.schema import CONVOLUTIONS, Config
from oneshot.config.shapes import UnbuildableError, macs_per_image, weight_count
from oneshot.data.randomness import stream
from oneshot.nn.network import SiameseNetwork, SimilarityHead, new_network

PAPER = Config.of({"recipe": "paper"})


@pytest.fixture(scope="module")
def published():
    return new_network(PAPER, stream(0, "test"))


def test_the_published_network_has_the_papers_shapes_and_size(published):
    x, shapes = torch.zeros(1, 1, 105, 105), []
    for layer in published.layers.values():
        x = layer(x)
        shapes.append(tuple(x.shape[1:]))
    assert shapes == [(64, 48, 48), (128, 21, 21), (128, 9, 9), (256, 6, 6), (4096,)]
    assert sum(p.numel() for p in published.parameters()) == 38_951_745
    assert macs_per_image(PAPER) == pytest.approx(0.91e9, rel=0.01)


def test_initial_weights_have_the_papers_statistics(published):
    biases = []
    for name, block in published.by_layer():
        spread = 0.01 if name in CONVOLUTIONS else 0.2
        assert block.linear.weight.std().item() == pytest.approx(spread, rel=0.05)
        assert abs(block.linear.weight.mean().item()) < 0.05 * spread
        biases.append(block.linear.bias)
    assert torch.cat(biases).mean().item() == pytest.approx(0.5, abs=0.001)
    assert torch.cat(biases).std().item() == pytest.approx(0.01, rel=0.05)


@given(
    st.fixed_dictionaries(
        {f"{name}.size": st.integers(1, 9) for name in CONVOLUTIONS}
        | {f"network.{key}": st.booleans() for key in ("padding", "final_pool", "convolutions")}
        | {"network.by_position": st.booleans(), "network.whitening": st.sampled_from([0.0, 0.5])}
        | {"network.distance": st.sampled_from(["l1", "cosine"])}
        | {"image.size": st.integers(8, 105), "network.depth": st.integers(0, 2)}
        | {"image.kind": st.sampled_from(["drawings", "photographs"])}
    )
)
def test_the_cost_by_arithmetic_is_what_torch_counts(values):
    config = Config.of(values)
    try:
        macs = macs_per_image(config)
    except UnbuildableError:
        assume(False)
    with torch.device("meta"):
        network = SiameseNetwork(config).eval()
        images = torch.zeros(1, config.image.channels, config.image.size, config.image.size)
    with FlopCounterMode(display=False) as counter:
        network(images)
    assert counter.get_total_flops() == 2 * macs
    matrices = [each for each in network.state_dict().values() if each.dim() > 1]
    assert sum(map(torch.numel, matrices)) == weight_count(config) + network.head.linear.in_features


def test_by_position_a_change_in_one_corner_of_the_map_moves_only_that_part_of_the_embedding():
    config = Config.of({"network.by_position": True, "fc.width": 100})
    fc, before = (
        new_network(config, stream(0, "test")).eval().layers["fc"],
        torch.rand(1, 128, 4, 4),
    )
    after = before.clone()
    after[:, :, 3, 3] = before[:, :, 0, 0]
    first, second = (fc(each).view(16, 6) for each in (before, after))  # 100 is rounded down to 96
    assert torch.equal(first[:15], second[:15]) and not torch.allclose(first[15], second[15])
    assert torch.allclose(second[15], first[0], atol=1e-6)


def test_an_untrained_cosine_head_scores_by_the_cosine_alone():
    network = new_network(Config.of({"network.distance": "cosine"}), stream(0, "test")).eval()
    a, b = network(torch.rand(2, 1, 32, 32) * torch.tensor([0.1, 1]).view(2, 1, 1, 1))
    cosine = torch.cosine_similarity(a, b, 0).item()
    assert network.head(a, b).item() == pytest.approx(16 * (cosine - 1), abs=1e-4)


@pytest.mark.parametrize("squared", [False, True])
def test_the_table_of_scores_is_the_weighted_distance_of_each_pair(squared):
    torch.manual_seed(0)
    head, queries, support = SimilarityHead(6, squared), torch.randn(3, 12), torch.randn(4, 12)
    table = head.table(queries, support)
    for i, a in enumerate(queries):
        for j, b in enumerate(support):
            gaps = (a - b).abs().view(2, 6) ** (2 if squared else 1)  # two poses
            expected = (gaps @ head.linear.weight[0]).mean() + head.linear.bias
            assert table[i, j].item() == pytest.approx(expected.item(), abs=1e-5)
