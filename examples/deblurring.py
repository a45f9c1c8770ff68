"""Deblur one image by total variation, stated in three ways that give the same picture.

Morozov's form needs only the level of the noise. Its fit gives the λ and the r of the other two.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator

import penopt as po

SIDE, NOISE = 48, 0.02
SHAPE, PIXELS = (SIDE, SIDE), SIDE**2


def blur(x):
    return gaussian_filter(x.reshape(SHAPE), 1.5, mode="constant").ravel()


down, across = np.mgrid[:SIDE, :SIDE] / SIDE
disc = (down - 0.38) ** 2 + (across - 0.6) ** 2 < 0.06
bar = (np.abs(down - 0.72) < 0.12) & (np.abs(across - 0.35) < 0.22)
truth = (0.15 + 0.7 * disc + 0.4 * (bar & ~disc)).ravel()
observed = blur(truth) + NOISE * np.random.default_rng(0).normal(size=PIXELS)

A = LinearOperator((PIXELS, PIXELS), matvec=blur, rmatvec=blur, dtype=float)  # it is symmetric
problem = po.Problem(A, observed, po.TotalVariation(SHAPE), intercept=False)
morozov = problem.solve(delta=NOISE**2 / 2, tol=1e-6)  # the loss is half the mean square
fits = {
    f"Tikhonov, lam = {morozov.lam:.3g}": problem.solve(lam=morozov.lam, tol=1e-6),
    f"Ivanov, r = {morozov.r:.4g}": problem.solve(r=morozov.r, tol=1e-6),
    f"Morozov, delta = {morozov.strength:.3g}": morozov,
}

print(f"{'':26}{'gap':>8}{'RMS error':>11}{'largest difference from Morozov':>33}")
print(f"{'Observed':34}{np.sqrt(np.mean((observed - truth) ** 2)):11.4f}")
for title, fit in fits.items():
    error, apart = np.sqrt(np.mean((fit.coef - truth) ** 2)), np.abs(fit.coef - morozov.coef).max()
    print(f"{title:26}{fit.gap:8.0e}{error:11.4f}{apart:33.0e}")

pictures = {"Truth": truth, "Blurred, with noise": observed}
pictures |= {title: fit.coef for title, fit in fits.items()}
figure = Figure(figsize=(13, 3), layout="constrained")
for ax, (title, picture) in zip(figure.subplots(1, 5), pictures.items(), strict=True):
    ax.imshow(picture.reshape(SHAPE), cmap="gray", vmin=0, vmax=1)
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("deblurring.png")
