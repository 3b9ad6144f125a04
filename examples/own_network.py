"""A small convolutional network on the bundled digits, with a TensorBoard log, and its saved file in a new process."""

import subprocess
import sys

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import ptpattern as pp


class Net(nn.Module):
    def __init__(self, classes, width=32):
        super().__init__()
        first = nn.Conv2d(1, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()
        second = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)
        self.layers = nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(0.3), nn.Linear(16 * width, classes))

    def forward(self, images):
        return self.layers(images)


pixels, digits = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(pixels.reshape(-1, 1, 8, 8) / 16, digits, random_state=0)

if __name__ == "__main__" and sys.argv[1:] == ["predict"]:
    print(f"from its file: {pp.load('outputs/cnn.safetensors').score(X_test, y_test):.1%} of unseen digits are right")
elif __name__ == "__main__":
    trainer = {"logger": "tensorboard", "log_dir": "outputs/logs"}  # see it with: tensorboard --logdir outputs/logs
    classifier = pp.Classifier(pp.Network(Net, epochs=20), trainer=trainer).fit(X, y)
    classifier.save("outputs/cnn.safetensors")
    print(f"as trained: {classifier.score(X_test, y_test):.1%} of unseen digits are right", flush=True)
    subprocess.run([sys.executable, __file__, "predict"], check=True)
