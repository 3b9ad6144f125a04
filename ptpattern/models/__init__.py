"""The models. A line in `MODELS` gives one its contract tests, `model=`, sweeps and a name in `compare`."""

from ptpattern.models.additive import Additive
from ptpattern.models.boosting import Boosting
from ptpattern.models.fisher import Fisher
from ptpattern.models.forest import Forest
from ptpattern.models.gaussian import LDA, QDA, Gaussian
from ptpattern.models.kernel import KernelLeastSquares
from ptpattern.models.kmeans import KMeans
from ptpattern.models.knn import KNN
from ptpattern.models.least_squares import LeastSquares
from ptpattern.models.logistic import Logistic
from ptpattern.models.mixture import GaussianMixture
from ptpattern.models.mixture_classifier import MixtureClassifier
from ptpattern.models.mlp import MLP
from ptpattern.models.mlp_textbook import TextbookMLP
from ptpattern.models.model import Model, MomentModel
from ptpattern.models.naive_bayes import NaiveBayes
from ptpattern.models.network import Network
from ptpattern.models.perceptron import Perceptron
from ptpattern.models.prototypes import Prototypes
from ptpattern.models.reductions import OneVsOne, OneVsRest
from ptpattern.models.rules import Rules
from ptpattern.models.scatter import scatter_matrices
from ptpattern.models.soft_knn import SoftKNN

# Roughly from the cheapest to fit to the most expensive, which is the order that `compare` runs them in.
MODELS: dict[str, type[Model]] = {
    "rules": Rules,
    "naive_bayes": NaiveBayes,
    "gaussian_map": Gaussian,
    "gaussian_ml": Gaussian,
    "lda": LDA,
    "qda": QDA,
    "fisher": Fisher,
    "least_squares": LeastSquares,
    "knn": KNN,
    "logistic": Logistic,
    "kmeans": Prototypes,
    "perceptron": Perceptron,
    "gmm": MixtureClassifier,
    "additive": Additive,
    "forest": Forest,
    "boosting": Boosting,
    "kernel": KernelLeastSquares,
    "mlp": MLP,
    "soft_knn": SoftKNN,
    "mlp_textbook": TextbookMLP,
    "one_vs_rest": OneVsRest,
    "one_vs_one": OneVsOne,
}
