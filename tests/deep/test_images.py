import math

import pytest
import torch

from unconfound.deep import images, layers

SHAPES = [[28, 28], [30, 32], [7, 9, 3], [3, 10, 6], [2, 2], [1, 40]]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_decoder_gives_back_the_shape_that_the_encoder_takes(shape):
    network = torch.nn.Sequential(images.encoder(shape, (8,), 3), images.decoder(shape, (8,), 3))
    layers.initialise(network, torch.Generator().manual_seed(0))
    rows = torch.rand(5, math.prod(shape), generator=torch.Generator().manual_seed(0))
    assert network(rows).shape == rows.shape
    assert network(rows).isfinite().all()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_warp_of_no_strength_changes_nothing(shape):
    generator = torch.Generator().manual_seed(0)
    rows = torch.rand(5, math.prod(shape), generator=generator)
    torch.testing.assert_close(images.warped(rows, shape, 0.0, generator), rows, atol=1e-4, rtol=0)
    assert not torch.allclose(images.warped(rows, shape, 1.0, generator), rows, atol=0.01)


def test_a_warp_keeps_channels_apart_and_left_on_the_left():
    picture = torch.zeros(16, 16, 3)
    picture[:, :4, 0] = 1
    found = images.warped(picture.flatten().repeat(50, 1), [16, 16, 3], 1.0, torch.Generator().manual_seed(0))
    found = found.reshape(50, 16, 16, 3)
    assert found[..., 1:].abs().max() == found[:, :, 12:].abs().max() == 0
    assert found[:, :, :4, 0].mean() > 0.5
