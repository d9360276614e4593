"""What kind of image a slice is: by its type and physics, and failing those by its description."""

import re
from dataclasses import dataclass
from functools import lru_cache

from pipelines.dicom.values import names_adc_unit
from pipelines.imaging.classify.acquisition import AcquisitionAttributes
from pipelines.imaging.classify.weighting import FAT_OPTIONS, find_weighting
from pipelines.imaging.classify.words import wording, words
from pipelines.imaging.study import Kind


@dataclass(frozen=True)
class _Product:
    """An image that is not a plain magnitude, known by an Image Type value or by words."""

    name: str
    types: str
    described: str

    def is_typed(self, attributes: AcquisitionAttributes) -> bool:
        return any(re.fullmatch(self.types, value) for value in attributes.image_type)

    def is_described(self, attributes: AcquisitionAttributes, text: str) -> bool:
        # On an original image, "sub" is more likely "subclavian" than "subtraction".
        return "ORIGINAL" not in attributes.image_type and bool(words(self.described).search(text))


_ANY_PRODUCTS = (
    _Product(
        "a projection", "(CSA )?(MIP|MINIP).*|M(IN|AX)[ _]IP|PJN|VRT|COLLAPSE", "mip|minip|vrt"
    ),
    # GE names a subtraction by its operands: "(1234/7/1..60)-(1234/6/1..60)".
    _Product("a subtraction", "SUB|SUBTRACT.*", r"subs?|subtr[a-z]*|^\d+/\d+/[\d ]+/\d+/\d+"),
    _Product(
        "a parameter map",
        "(T1|T2|B0|B1).*MAP|T2_STAR_.*|R2.*|R?CB[VF]|MTT|TTP",
        "(t1|t2|r2|b0|b1)[* ]*(star)? ?map",
    ),
)
_OPPOSED = "an opposed-phase image"
_MR_PRODUCTS = (
    *_ANY_PRODUCTS,
    _Product("an exponential ADC map", "EADC.*|EXP", "e ?adc|exponential|(dwi|diff|dti).* exp"),
    _Product("a tensor map", "(COL)?FA|FA_.*|TENSOR|DIFFUSION_ANISO", "(col)?fa$|fractional"),
    _Product("a fat-fraction map", "FF|WF|(FAT|WATER)_?FRAC.*", "[fw]f$|pdff|fat ?frac[a-z]*"),
    _Product("a phase or complex image", "P|PHASE|PHASE MAP|I|IMAGINARY|VELOCITY.*", "pha$"),
    _Product(_OPPOSED, "OP|(OUT|OPP|OUT_OF)_PHASE", "(dixon|ideal|flex).* op$"),
)
_SAYS_OPPOSED = words("opp|opposed|oop|out ?(of )?phase")
_SAYS_DUAL_ECHO = words("in(/| | ?(and|&) ?)?(opp|out)[a-z]*|opp[/ ]in|ip[/ ]?op|dual ?(echo|ffe)?")
_IN_PHASE = frozenset({"IP", "IN_PHASE", "DIXIN"})
_FAT_CYCLES_PER_MS_T = 0.145
"""Fat precesses 3.4 ppm slower than water."""
_SPECTRAL = re.compile(r"VNC|IODINE.*|EFF_ATOMIC_NUM|Z_?EFF|ELECTRON_DENSITY|MAT_.*|MD")
_SPECTRAL_WORDS = words("vnc|vue|iodine ?(map|density)|z ?eff[a-z]*|virtual (non|unenh)[a-z]*")
_REFORMATTED = frozenset(
    {"MPR", "REFORMATTED", "CSA MPR", "CSA MPR THICK", "RESAMPLED", "PROJECTION IMAGE"}
)
"""Philips types reformats and joined stations as projections."""

_LOCALISER = words(
    "locali[sz]er|localizador|loc|scout|aascout|aahscout|fastview|survey|smartbrain|topogram|"
    "scano(gram)?|surview|3 ?pl(ane)?|tri ?plan[a-z]*|calibration|asset cal|ref ?scan"
)
_ADC = words("(d|s|iso)?adc|adc ?map|apparent diffusion[a-z ]*")
_DIFFUSION = words("(c|s|e|iso)?dwi|dwibs|dti|dw|diff|diffusion|difusion|tracew?|resolve")
_COMPUTED = words("calc ?bval[a-z]*|cdwi|computed|synthetic|calculated")
_DIXON = words("m?dixon[a-z]*|dix|ideal|flex|wfs|wfop")
_FAT_WORDS = words(
    "f/?s|fat ?sat[a-z]*|fat ?sup[a-z]*|[a-z]*(?:se|pd|w|gr)fs|(pre|post|c)fs|fs(pre|post)|"
    "spir|spair|chess|proset|wats|we|water ?exc[a-z]*|e?thrive|lava|vibrant|fat$"
)
_NO_FAT_WORDS = words("(no|non|without|wo|w/o|ohne|sans) ?(f/?s|fat[a-z]*|spa?ir)|nfs")


@dataclass(frozen=True)
class ImageClassification:
    """What kind of image a slice is, and the reason for saying so."""

    kind: Kind
    reason: str
    weighting: Kind = Kind.OTHER
    fat_suppressed: bool = False
    computed: bool = False
    product: str = ""
    """What sort of OTHER it is, so that a series' maps do not mix."""


def is_localiser(attributes: AcquisitionAttributes) -> bool:
    """Whether Image Type calls the image a localiser."""
    return "LOCALIZER" in attributes.image_type or "SCOUT" in attributes.image_type


def is_described_as_localiser(attributes: AcquisitionAttributes) -> bool:
    """Whether the description calls the series a localiser."""
    return bool(_LOCALISER.search(wording(attributes)))


def is_reformatted(attributes: AcquisitionAttributes) -> bool:
    """Whether Image Type calls the image a reformat of others."""
    return not _REFORMATTED.isdisjoint(attributes.image_type)


@lru_cache(maxsize=1024)
def classify(
    attributes: AcquisitionAttributes, *, has_b_values: bool, has_several_b_values: bool
) -> ImageClassification:
    """Decides what kind of image a slice is.

    The options speak of the whole series; a b-value of 0 alone does not count.
    """
    types, text = attributes.image_type, wording(attributes)
    if attributes.modality == "CT":
        return _ct(attributes, text)
    if names_adc_unit(attributes.unit) and "EADC" not in types:
        return ImageClassification(Kind.ADC, f"its values are in {attributes.unit}")
    if attributes.modality != "MR":
        return ImageClassification(
            Kind.OTHER, f"its modality is {attributes.modality or 'not given'}"
        )
    if product := next((p.name for p in _MR_PRODUCTS if p.is_typed(attributes)), None):
        return ImageClassification(Kind.OTHER, f"Image Type marks {product}", product=product)
    if any(value in ("ADC", "DADC") or value.startswith("ADC_") for value in types):
        return ImageClassification(Kind.ADC, "Image Type says ADC")
    if product := next((p.name for p in _MR_PRODUCTS if p.is_described(attributes, text)), None):
        return ImageClassification(Kind.OTHER, f"the description names {product}", product=product)
    # A protocol named "DWI with ADC" lends that name to its source images too.
    is_source = "TRACEW" in types or ("DERIVED" not in types and has_several_b_values)
    if _ADC.search(text) and not is_source:
        return ImageClassification(Kind.ADC, "the description says ADC")

    suppressed = _is_fat_suppressed(attributes, text)
    if reason := _why_diffusion(attributes, text, has_b_values):
        computed = "CALC_BVALUE" in types or bool(_COMPUTED.search(text))
        return ImageClassification(Kind.DWI, reason, fat_suppressed=suppressed, computed=computed)
    kind, reason = find_weighting(attributes, text)
    weighting = {Kind.STIR: Kind.T2, Kind.FLAIR: Kind.T2}.get(kind, kind)
    if dixon := _dixon(attributes, text):
        return ImageClassification(*dixon, weighting, fat_suppressed=dixon[0] is Kind.WATER)
    if not _IN_PHASE.isdisjoint({*types, *attributes.options}):
        suppressed = False
    elif _is_opposed(attributes, text):
        return ImageClassification(Kind.OTHER, f"it is {_OPPOSED}", product=_OPPOSED)
    return ImageClassification(
        kind, reason, weighting, fat_suppressed=suppressed or kind is Kind.STIR
    )


def _ct(attributes: AcquisitionAttributes, text: str) -> ImageClassification:
    for product in _ANY_PRODUCTS:
        if product.is_typed(attributes) or product.is_described(attributes, text):
            return ImageClassification(Kind.OTHER, f"it is {product.name}", product=product.name)
    if any(map(_SPECTRAL.fullmatch, attributes.image_type)) or _SPECTRAL_WORDS.search(text):
        return ImageClassification(Kind.OTHER, "it is a spectral map, not measured attenuation")
    if not re.match(r"$|HU$|US$|HOUNSFIELD|\[HNSF", attributes.unit.upper()):
        return ImageClassification(Kind.OTHER, f"its values are in {attributes.unit}, not HU")
    return ImageClassification(Kind.CT, "its modality is CT")


def _why_diffusion(attributes: AcquisitionAttributes, text: str, has_b_values: bool) -> str | None:
    if has_b_values:
        return "the series has b-values"
    if {"DIFFUSION", "TRACEW"} & {*attributes.image_type, attributes.stated_weighting}:
        return "Image Type says diffusion"
    if re.search(r"ep_b\d", attributes.sequence_name):
        return "the sequence name says diffusion"
    return "the description says diffusion" if _DIFFUSION.search(text) else None


def _dixon(attributes: AcquisitionAttributes, text: str) -> tuple[Kind, str] | None:
    marks = {*attributes.image_type, *attributes.options}
    for kind, terms in ((Kind.WATER, {"W", "WATER", "DIXW"}), (Kind.FAT, {"F", "FAT", "DIXF"})):
        if marks & terms:
            return kind, f"Image Type or Scan Options says Dixon {kind}"
    if marks & _IN_PHASE:
        return None
    is_dixon = _DIXON.search(text) or marks & {"DIXON", "FLEX_GEMS", "IDEAL_GEMS"}
    # Elsewhere a closing "W" means "weighted" or "with", and a closing "FAT" means fat saturation.
    may_be = is_dixon or "DERIVED" in marks
    for kind, letter in ((Kind.WATER, "w"), (Kind.FAT, "f")):
        if (
            re.search(rf"^{kind}\b(?! ?(exc|sat|sup))|\b{kind} only", text)
            or ((may_be or kind is Kind.WATER) and re.search(rf"(?<!no )\b{kind}$", text))
            or (is_dixon and re.search(rf" {letter}( comp[a-z]*| mpr.*| reg)?$", text))
            or (may_be and attributes.description.endswith(f"_{letter.upper()}"))
        ):
            return kind, f"the description says Dixon {kind}"
    return None


def _is_opposed(attributes: AcquisitionAttributes, text: str) -> bool:
    """Of a dual echo, the one at which fat is about half a cycle from water."""
    scan = attributes.acquisition
    if _SAYS_DUAL_ECHO.search(text) and not re.search("(?<!in) opp$", text):
        if not (scan.echo_time_ms and scan.field_strength_t and scan.echo_time_ms < 8):
            return False
        return 0.3 < scan.echo_time_ms * scan.field_strength_t * _FAT_CYCLES_PER_MS_T % 1 < 0.7
    return bool(_SAYS_OPPOSED.search(text))


def _is_fat_suppressed(attributes: AcquisitionAttributes, text: str) -> bool:
    if attributes.options & FAT_OPTIONS:
        return True
    # LAVA-Flex and its like make in-phase images too, and only their water image lacks fat.
    return bool(_FAT_WORDS.search(text) and not (_NO_FAT_WORDS.search(text) or _DIXON.search(text)))
