"""Fine-tune a pretrained transformer on a few sentences. It needs the media extra, and downloads 90 MB at first."""

import itertools
import sys

from torch import nn
from torch.utils.data import StackDataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import ptpattern as pp

NAME = sys.argv[1] if sys.argv[1:] else "sentence-transformers/all-MiniLM-L6-v2"
PRAISE = ["good", "great", "fine", "lovely"]
BLAME = ["bad", "awful", "poor", "dreadful"]


class Reader(nn.Module):  # a model file names this class, and holds the weights
    def __init__(self, classes):
        super().__init__()
        self.model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=classes)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def reviews(things):
    cases = list(itertools.product(things, ["was", "is", "was not", "is not"], PRAISE + BLAME))
    texts = [f"the {thing} {verb} {word}" for thing, verb, word in cases]
    pleased = [(word in PRAISE) != ("not" in verb) for _, verb, word in cases]
    options = {"padding": "max_length", "max_length": 10, "truncation": True, "return_token_type_ids": False}
    return StackDataset(**AutoTokenizer.from_pretrained(NAME)(texts, return_tensors="pt", **options), label=pleased)


network = pp.Network(Reader, epochs=4, batch_size=16, learning_rate=2e-4)
pp.Classifier(network).fit(reviews(["food", "room", "film", "staff", "trip"])).save("outputs/reader.safetensors")
accuracy = pp.load("outputs/reader.safetensors").score(reviews(["book", "hotel"]))
print(f"{accuracy:.0%} of the reviews of other things are right")
