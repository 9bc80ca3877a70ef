import torch

from unconfound.deep.centroids import MovingCentroids


def test_a_centroid_is_the_average_sum_over_the_average_count():
    generator = torch.Generator().manual_seed(0)
    sums, counts = torch.randn(3, 2, generator=generator), torch.ones(3)
    centroids = MovingCentroids(sums.clone(), counts.clone(), decay=0.9)
    for _ in range(20):
        codes, labels = torch.randn(4, 2, generator=generator), torch.randint(3, (4,), generator=generator)
        centroids.update(codes.requires_grad_(), labels)
        for k in range(3):
            sums[k] = 0.9 * sums[k] + 0.1 * codes.detach()[labels == k].sum(0)
            counts[k] = 0.9 * counts[k] + 0.1 * (labels == k).sum()
    torch.testing.assert_close(centroids.centres, sums / counts[:, None])
    assert not centroids.centres.requires_grad


def test_dead_centroids_come_back_on_different_rows():
    codes = torch.tensor([[0.0], [10.0], [20.0]]).repeat(4, 1)
    centroids = MovingCentroids(torch.tensor([[5.0], [1e3], [2e3]]), torch.zeros(3), decay=0.5)
    for _ in range(80):
        centroids.update(codes, torch.cdist(codes, centroids.centres).argmin(1))
    torch.testing.assert_close(centroids.centres.sort(0).values, codes[:3], atol=1e-3, rtol=0)
