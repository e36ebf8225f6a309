from dataclasses import replace

import pytest
import torch
from scipy.spatial.transform import Rotation

from reindrive.config.seeds import seeded
from reindrive.geometry import invert, pose, rotation_about
from reindrive.render import rasteriser
from reindrive.render.gaussians import Gaussians, Viewpoints, render_gaussians, with_gsplat, with_torch


def cloud(count, size_m, dtype=torch.float64, device="cpu", size=(19, 27)):
    """Two sets, each before two cameras. Some Gaussians lie behind them, and some far to the side."""
    generator = seeded(count)

    def uniform(*shape):
        return torch.rand(2, *shape, generator=generator, dtype=torch.float64).to(device, dtype)

    means = (uniform(count, 3) - 0.5) * 8 + torch.tensor([0, 0, 3.5], device=device)
    opacities = (1.2 * uniform(count)).clamp(max=1)
    gaussians = Gaussians(means, uniform(count, 4) - 0.5, size_m * uniform(count, 3), opacities, uniform(count, 3))
    poses = pose(rotation_about("y", uniform(2) - 0.5) @ rotation_about("z", uniform(2)), uniform(2, 3) - 0.5)
    return gaussians, Viewpoints(poses, size[0] * (0.5 + uniform(2, 4) / 4), *size)


def pixel_by_pixel(gaussians, viewpoints, batch, view):
    """Every Gaussian at every pixel, from the definition."""
    fx, fy, cx, cy = viewpoints.intrinsics[batch, view].tolist()
    matrix, height, width = invert(viewpoints.world_from_camera[batch, view]), viewpoints.height, viewpoints.width
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).double() + 0.5
    image, light = torch.zeros(len(pixels), 5).double(), torch.ones(len(pixels)).double()
    centres = gaussians.means[batch] @ matrix[:3, :3].T + matrix[:3, 3]
    for n in centres[:, 2].argsort():
        x, y, z = centres[n].tolist()
        if z > rasteriser.NEAR_M:
            u, v = fx * x / z + cx, fy * y / z + cy
            near_u, near_v = min(max(u, -0.15 * width), 1.15 * width), min(max(v, -0.15 * height), 1.15 * height)
            jacobian = torch.tensor([[fx, 0, cx - near_u], [0, fy, cy - near_v]], dtype=torch.float64) / z
            turn = torch.tensor(Rotation.from_quat(gaussians.rotations[batch, n], scalar_first=True).as_matrix())
            root = jacobian @ matrix[:3, :3] @ turn @ gaussians.scales_m[batch, n].diag()
            inverse = (root @ root.T + rasteriser.BLUR_PX2 * torch.eye(2).double()).inverse()
            offset = pixels - torch.tensor([u, v], dtype=torch.float64)
            alpha = (gaussians.opacities[batch, n] * (-(offset @ inverse * offset).sum(1) / 2).exp()).clamp(max=0.999)
            alpha[alpha < 1 / 255] = 0
            value = torch.tensor([*gaussians.colours[batch, n], 1 / z, 1], dtype=torch.float64)
            image += (light * alpha * (light * (1 - alpha) > 1e-4))[:, None] * value
            light = light * (1 - alpha)
    return image.view(height, width, 5)


@pytest.mark.parametrize(("count", "size_m"), [(300, 0.1), (200, 2.0)], ids=["small tiles", "large tiles"])
def test_tiles_give_what_each_pixel_would_alone(count, size_m, monkeypatch):
    monkeypatch.setitem(rasteriser.BLENDED_AT_ONCE, "cpu", 2**12)
    gaussians, viewpoints = cloud(count, size_m)
    exact, single = with_torch(gaussians, viewpoints), with_torch(*cloud(count, size_m, torch.float32))
    for batch, view in ((0, 1), (1, 0)):
        expected = pixel_by_pixel(gaussians, viewpoints, batch, view)
        assert expected[..., 4].max() > 0.9
        torch.testing.assert_close(exact[batch, view], expected, atol=1e-9, rtol=0)
        assert (single[batch, view] - expected).abs().mean() < 1e-5


def test_gradients_match_finite_differences():
    gaussians, viewpoints = cloud(8, 1.5, size=(6, 9))
    inputs = [
        value.requires_grad_() for value in vars(replace(gaussians, opacities=0.9 * gaussians.opacities)).values()
    ]

    def rendered(*values):
        return torch.cat([image.flatten() for image in vars(render_gaussians(Gaussians(*values), viewpoints)).values()])

    assert all(gradient.any() for gradient in torch.autograd.grad(rendered(*inputs).sum(), inputs))
    assert torch.autograd.gradcheck(rendered, inputs, fast_mode=True, atol=1e-7, rtol=1e-5)


def test_an_empty_view_is_black_and_still_has_a_gradient():
    gaussians, viewpoints = cloud(5, 0.1)
    colours = gaussians.colours.requires_grad_()
    splats = render_gaussians(replace(gaussians, means=gaussians.means - 100), viewpoints)
    assert not any(image.any() for image in vars(splats).values())
    assert not torch.autograd.grad(splats.rgb.sum(), colours)[0].any()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("count", "size_m"), [(20_000, 0.03), (2000, 0.5)])
def test_gsplat_gives_the_same_pictures_and_gradients(count, size_m):
    pytest.importorskip("gsplat")
    gaussians, viewpoints = cloud(count, size_m, torch.float32, "cuda", (100, 150))
    inputs = [value.requires_grad_() for value in vars(gaussians).values()]
    ours, theirs = with_torch(gaussians, viewpoints), with_gsplat(gaussians, viewpoints)
    weights = torch.rand(ours.shape, generator=seeded(0)).cuda()
    gradients = zip(*(torch.autograd.grad((image * weights).sum(), inputs) for image in (ours, theirs)), strict=True)
    difference, apart = (ours - theirs).abs(), [float((a - b).norm() / b.norm()) for a, b in gradients]
    print(f"pictures differ by {difference.mean():.1e} on average, {difference.max():.1e} at most; gradients {apart}")
    assert difference.mean() < 1e-4 and max(apart) < 0.02
