"""The feature steps. Listing one here gives it the contract tests, and a name in the configuration."""

from ptpattern.features.categories import Fuzzy, OneHot, Ordinal
from ptpattern.features.embed import Embed
from ptpattern.features.encoder import Encoder
from ptpattern.features.feature import Feature
from ptpattern.features.imputation import FillGaps
from ptpattern.features.lifts import Polynomial, RadialBasis
from ptpattern.features.plain_encoders import LogMel, NGrams, Pixels
from ptpattern.features.projections import PCA, FisherProjection, Linear
from ptpattern.features.scaling import Center, Log, RangeScale, RobustScale, Standardize
from ptpattern.features.selection import DropConstant, DropIrrelevant, DropRedundant
from ptpattern.features.signals import DCT, DFT, Filter
from ptpattern.features.target_encoding import TargetEncode

_STEPS: list[type[Feature]] = [OneHot, Ordinal, Fuzzy, TargetEncode, FillGaps]
_STEPS += [Center, Standardize, RangeScale, RobustScale, Linear, Log, DFT, DCT, Filter, PCA, FisherProjection]
_STEPS += [DropConstant, DropIrrelevant, DropRedundant, Polynomial, RadialBasis]
FEATURES = {step.key(): step for step in _STEPS}
ENCODERS: dict[str, type[Encoder]] = {step.key(): step for step in (Pixels, LogMel, NGrams, Embed)}
