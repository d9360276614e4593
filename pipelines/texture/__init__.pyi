from .names import FEATURE_NAMES as FEATURE_NAMES
from .names import PREPROCESSING as PREPROCESSING
from .planar.features import planar_features as planar_features
from .planar.settings import PlanarSettings as PlanarSettings
from .radiomics import extract_features as extract_features
