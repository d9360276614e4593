from .diameters import Diameters as Diameters
from .diameters import diameters_of as diameters_of
from .pictures import lesion_pages as lesion_pages
from .sized import SizedLesion as SizedLesion
