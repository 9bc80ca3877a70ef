"""NumPy gives what torch gave, for every kind of layer."""

import numpy as np
import pytest
import torch

from unconfound.deep import images, layers
from unconfound.deep.export import exported


@pytest.mark.parametrize("shape", [[7], [9, 14], [3, 17, 12], [10, 21, 3]])
@pytest.mark.parametrize("is_decoder", [False, True])
def test_an_exported_network_is_the_module(shape, is_decoder):
    generator = torch.Generator().manual_seed(0)
    module = (images.decoder if is_decoder else images.encoder)(shape, (11, 6), 5)
    module = module if is_decoder else torch.nn.Sequential(module, torch.nn.BatchNorm1d(5))
    layers.initialise(module, generator)
    rows = torch.randn((20, 5 if is_decoder else int(np.prod(shape))), generator=generator)
    module.train()(3 * rows + 1)  # so that batch norm has statistics
    expected = module.eval()(rows).detach()
    np.testing.assert_allclose(exported(module)(rows.double().numpy()), expected, atol=1e-5)
