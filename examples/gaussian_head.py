"""A model is an `nn.Module`, so a Gaussian classifier can sit on a convolutional network and train with it."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import ptpattern as pp

torch.manual_seed(0)
pixels, digits = load_digits(return_X_y=True)
images = torch.tensor(pixels / 16, dtype=torch.float32).view(-1, 1, 8, 8)
y = torch.tensor(digits)
train, test = torch.randperm(len(y)).split(1300)

body = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(144, 8), nn.LayerNorm(8))
head = pp.QDA(shrinkage=0.1).fit(body(images[train]).detach(), y[train])  # in closed form, on the untrained features
network = nn.Sequential(body, head)


@torch.no_grad()
def accuracy():
    return (network(images[test]).argmax(1) == y[test]).float().mean().item()


before = accuracy()
first_means = head.means_
optimizer = torch.optim.Adam(network.parameters(), lr=1e-2)
for _ in range(20):
    for batch in train[torch.randperm(len(train))].split(64):
        optimizer.zero_grad()
        nn.functional.nll_loss(network(images[batch]), y[batch]).backward()  # the head gives log-posteriors
        optimizer.step()

after = accuracy()
moved = (head.means_ - first_means).norm(dim=1).mean().item()
print(f"Gaussians on random features: {before:.1%} of unseen digits are right")
print(f"after training both: {after:.1%}; the class means have moved by {moved:.3f}")
