import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lowpet.inference.inferers import VolumeInferer
from lowpet.inference.regions import body_box, tiles
from lowpet.networks.anydose import AnyDoseNet
from lowpet.networks.base import PlainNetwork
from support.cohorts import noisy_blobs


def triples(low, high):
    return st.tuples(*[st.integers(low, high)] * 3)


@given(triples(1, 60), triples(1, 8), triples(0, 9), st.integers(1, 50_000))
def test_tiles_write_every_voxel_once_from_the_right_place(shape, multiple, reach, budget):
    source, seen = np.arange(np.prod(shape)).reshape(shape), np.zeros(shape, int)
    for tile in tiles(shape, multiple, reach, budget):
        np.testing.assert_array_equal(source[tile.read][tile.kept], source[tile.written])
        assert all(part.start % step == 0 for part, step in zip(tile.read, multiple, strict=True))
        seen[tile.written] += 1
    assert (seen == 1).all()


def test_a_long_body_is_cut_across_its_length_within_the_budget():
    shape = (160, 104, 1200)
    pieces = list(tiles(shape, (8, 8, 8), (40, 40, 40), 6_000_000))
    voxels = [np.prod([part.stop - part.start for part in tile.read]) for tile in pieces]
    assert max(voxels) <= 6_000_000
    assert sum(voxels) == 160 * 104 * (1200 + 80 * 4)


@given(triples(0, 9), triples(0, 9))
def test_a_margin_of_zeros_only_moves_the_box(before, after):
    image = noisy_blobs()[0].data
    padded = np.pad(image, list(zip(before, after, strict=True)))
    np.testing.assert_array_equal(padded[body_box(padded)], image[body_box(image)])


def test_the_box_keeps_faint_tissue_beside_a_very_hot_bladder():
    image = np.full((60, 60, 60), 1e-4, np.float32)
    image[12:48, 12:48, 12:48] = 0.3
    image[14:20, 14:20, 14:20] = 100
    assert body_box(image) == (slice(10, 50),) * 3


def untrained(widths, blocks):
    torch.manual_seed(0)
    network = AnyDoseNet(widths, blocks).eval()
    torch.nn.init.normal_(network.head.weight, std=0.05)
    torch.nn.init.normal_(network.head.bias, std=0.05)
    return network


@torch.no_grad()
def test_tiling_leaves_no_seam():
    network = untrained((8, 8), (1, 1))
    plain = PlainNetwork(Restoring(network), network.multiple[0], network.reach[0])
    image = torch.from_numpy(noisy_blobs(shape=(20, 18, 230))[0].data)[None, None]
    whole, tiled = (VolumeInferer(voxels)(image, plain) for voxels in (10**7, 40_000))
    assert not torch.allclose(whole[:, :1], image, atol=0.01)
    torch.testing.assert_close(tiled, whole, atol=1e-4, rtol=0)


class Restoring(torch.nn.Module):
    """A network that cannot stream."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, scaled):
        return self.network.restore(scaled)


@settings(max_examples=15)
@given(triples(1, 9), st.integers(0, 70), st.lists(st.integers(0, 2), min_size=1, max_size=3))
def test_a_stream_gives_what_the_whole_volume_does(shape, longer, blocks):
    network = untrained((4, 6, 5)[: len(blocks)], blocks)
    image = torch.rand(1, 1, *shape[:2], shape[2] + longer) * 20
    with torch.no_grad():
        whole, streamed = network.restore(image), torch.cat(list(network.stream(image)), 4)
    inside = streamed[..., : shape[0], : shape[1], : image.shape[4]]
    torch.testing.assert_close(inside, whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("width", [9, 150], ids=["one stream", "tiles of streams"])
@torch.no_grad()
def test_a_large_frame_is_streamed_and_nothing_along_z_is_computed_twice(width):
    network, planes = untrained((8, 8), (1, 1)), []
    image = torch.rand(1, 1, width, 5, 161) + 0.5
    whole = VolumeInferer()(image, network)
    spread = network.decoder[0].spread
    spread.register_forward_hook(lambda _, inputs, __: planes.append(inputs[0].shape[2]))
    tile_voxels = 32 * 5 * min(width, 120)
    torch.testing.assert_close(VolumeInferer(tile_voxels)(image, network), whole, atol=1e-4, rtol=0)
    assert max(planes) == 2
    assert sum(planes) == 41 * (1 if width < 120 else 2)


def test_tiles_of_air_are_returned_as_they_came():
    network = PlainNetwork(Restoring(untrained((8,), (1,))), 2, 11)
    image = torch.rand(1, 1, 12, 12, 400) / 1000
    image[..., :40] += 1
    image[..., -4:] += 1  # as the noise in a scanner's end planes
    with torch.no_grad():
        result = VolumeInferer(15_000)(image, network)
    assert torch.equal(result[:, :1, ..., 120:280], image[..., 120:280])
    assert not torch.equal(result[:, :1, ..., :40], image[..., :40])
    assert result[:, 1].min() > 0


@pytest.mark.parametrize(("height", "is_inside"), [(0.1, False), (0.5, True)])
def test_a_lone_speck_in_the_air_widens_the_box_only_if_it_is_bright(height, is_inside):
    image = np.full((60, 60, 60), 1e-5, np.float32)
    image[20:40, 20:40, 20:40], image[5, 5, 5] = 1, 64 * height
    assert (body_box(image)[0].start < 5) == is_inside
