"""k-means alternates two steps, and neither can raise the distortion: assign the rows, then move the centres."""

from pathlib import Path

import matplotlib.pyplot as plt
import torch

import ptpattern as pp

x = torch.tensor([[-2.0], [-1], [0], [2], [3], [4]], dtype=torch.float64)
kmeans = pp.KMeans(2, init=[2.1, 2.3], max_iter=2).fit(x)

figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
for step, (centers, distortion) in enumerate(zip(kmeans.path_, kmeans.history_, strict=True)):
    nearest = torch.cdist(x, centers).argmin(1)
    print(f"step {step}: distortion {distortion:.2f}")
    for k, colour in enumerate(["C0", "C1"]):
        members = x[nearest == k, 0].tolist()
        print(f"  the centre at {centers[k, 0]:5.2f} takes {members}")
        ax.plot(members, [step] * len(members), "o", color=colour)
        ax.plot(centers[k, 0], step - 0.2, "v", color=colour, markersize=10)

scatter = pp.scatter_matrices(x, kmeans.predict(x))
within, between, total = (float(matrix.trace()) for matrix in (scatter.within, scatter.between, scatter.total))
print(f"scatter: {within:g} within (the distortion) + {between:g} between = {total:g} in all")

ax.set_yticks(range(3), [f"distortion {distortion:.2f}" for distortion in kmeans.history_])
ax.set(ylim=(2.4, -0.6), xlabel="x", title="rows (dots) and centres (triangles), step by step")
Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/kmeans_steps.png")
