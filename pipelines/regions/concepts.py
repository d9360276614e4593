"""The coded concepts of reports, beyond those that writers take from pydicom.

Readers use these, since pydicom's dictionary is slow to import.
"""

from pipelines.codes import Code, private_code

MEASUREMENT_REPORT = Code("126000", "DCM", "Imaging Measurement Report")
ANALYSIS_REPORT = private_code("analysis-report", "Analysis Report")
ENGLISH = Code("en", "RFC5646", "English")


IMAGING_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
LATERALITY = Code("272741003", "SCT", "Laterality")
SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
ANY_SOURCE = Code("260753009", "SCT", "Source")
METHOD = Code("370129005", "SCT", "Measurement Method")
INTERVAL_LIMITS = (
    private_code("interval-low", "95% interval, lower limit"),
    private_code("interval-high", "95% interval, upper limit"),
)
MEASUREMENT_LIMITS = (
    private_code("interval-90-low", "90% interval, lower limit"),
    private_code("interval-90-high", "90% interval, upper limit"),
)

EVIDENCE = private_code("evidence", "Evidence for the classification")
DESCRIPTION = private_code("description", "Description")
