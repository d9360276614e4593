"""The coded concepts that give reports their structure."""

from pipelines.codes import Code, private_code

MEASUREMENT_REPORT = Code("126000", "DCM", "Imaging Measurement Report")
ANALYSIS_REPORT = private_code("analysis-report", "Analysis Report")
ENGLISH = Code("en", "RFC5646", "English")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
CT_PROCEDURE = Code("25045-6", "LN", "CT unspecified body region")
MR_PROCEDURE = Code("25056-3", "LN", "MRI unspecified body region")

DEVICE = Code("121007", "DCM", "Device")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_PARAMETERS = Code("111002", "DCM", "Algorithm Parameters")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")

IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
IMAGING_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
DERIVED_MEASUREMENTS = Code("126011", "DCM", "Derived Imaging Measurements")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING = Code("121071", "DCM", "Finding")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
ANY_SITE = Code("91723000", "SCT", "Anatomical Structure")
LATERALITY = Code("272741003", "SCT", "Laterality")
SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
REFERENCED_SEGMENT = Code("121191", "DCM", "Referenced Segment")
SOURCE_SERIES = Code("121232", "DCM", "Source series for segmentation")
OUTLINE = Code("111041", "DCM", "Outline")
SOURCE = Code("121112", "DCM", "Source of Measurement")
ANY_SOURCE = Code("260753009", "SCT", "Source")
METHOD = Code("370129005", "SCT", "Measurement Method")
DERIVATION = Code("121401", "DCM", "Derivation")
EQUIVALENT_MEANING = Code("121050", "DCM", "Equivalent Meaning of Concept Name")
PROBABILITY = Code("122157", "DCM", "Probability")
INTERVAL_LIMITS = (
    private_code("interval-low", "95% interval, lower limit"),
    private_code("interval-high", "95% interval, upper limit"),
)

SUMMARY = Code("55112-7", "LN", "Summary")
CONCLUSION = Code("121077", "DCM", "Conclusion")
RECOMMENDATION = Code("121075", "DCM", "Recommendation")
COMMENT = Code("121106", "DCM", "Comment")
EVIDENCE = private_code("evidence", "Evidence for the classification")
DESCRIPTION = private_code("description", "Description")

OF_INTEREST = Code("113000", "DCM", "Of Interest")
REJECTED_FOR_QUALITY = Code("113001", "DCM", "Rejected for Quality Reasons")
REJECTED_FOR_SAFETY = Code("113037", "DCM", "Rejected for Patient Safety Reasons")
