"""One patient's two visits in a PACS, what may happen to them, and what must hold afterwards."""

import shutil
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import count

from highdicom.sr.utils import find_content_items
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pydicom.uid import BasicTextSRStorage, ImplicitVRLittleEndian, RLELossless, generate_uid
from sqlalchemy import select

from node.admin.withdraw import withdraw
from node.analysis import run
from node.ledger import commands
from node.ledger.schema.jobs import JobRow, Release
from node.ledger.schema.operations import EventRow, Pausable
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.retention import erase_study
from node.route.priors import check_chosen_prior
from pipelines.contract import NoPrior, Prior, Ready
from pipelines.errors import InputError
from pipelines.identity import is_result_uid
from pipelines.imaging.reading import read_study
from pipelines.registry import load_pipeline
from testbed.dcmtk import storescu
from tests.support.objects import written
from tests.support.parts import receiving, rows
from tests.support.toy import Case
from tests.traffic.archive import document_beside, rejection_note
from tests.traffic.toys import MARKER

PIPELINES = ("sum", "change")
PARTS = ("study", "images", "outline", "one image", "prior")
ENCODINGS = ("implicit", "rle", "private tag")
PRIOR_CHOICES = ("latest prior", "this prior", "no prior")
COMMANDS = ("ask", "run now", "retry", "cancel", "withdraw", "pause", *PRIOR_CHOICES)
_DAY_S = 86_400
_numbers = count()


class Site:
    """The PACS forwards something of a study whenever it changes that study."""

    def __init__(self, pacs, service, folder):
        self.pacs, self.service, self.ledger, self.folder = pacs, service, service.ledger, folder
        service.after_delivery = pacs.obey
        pacs.clear()
        with self.ledger.write() as tx:
            for study in tx.scalars(select(StudyRow)).all():
                erase_study(tx, service.settings, study)
        self.patient_id, self._hours = f"TOY-{next(_numbers)}", count(1)
        self.case = Case(folder / self.patient_id / "now", self.patient_id)
        self.prior = Case(folder / self.patient_id / "before", self.patient_id, year=2025)
        files = (*self.case.files, *self.prior.files, self.case.outline(hour=0))
        pacs.put([dcmread(path) for path in files])
        self.asked, self._stopped, self._standing = set(), set(), {}

    def push(self, part="study", pipeline=None):
        """To a pipeline's AE title, or to the plain one."""
        ids = self._ids(part)
        if ids and pipeline and part != "prior":
            self.asked.add(pipeline)
            self._forward(ids, f"COREAD_{pipeline.upper()}")
        elif ids:
            self._forward(ids)

    def re_encode(self, part, encoding):
        datasets = [self.pacs.held[one] for one in self._ids(part)]
        for dataset in datasets:
            if encoding == "private tag":
                block = dataset.private_block(0x0077, "GATEWAY", create=True)
                block.add_new(1, "LO", str(next(_numbers)))
            elif dataset.file_meta.TransferSyntaxUID == RLELossless:
                dataset.decompress(generate_instance_uid=False)
            elif encoding == "implicit":
                dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
            elif "PixelData" in dataset:
                dataset.compress(RLELossless, generate_instance_uid=False)
        self._forward(self.pacs.put(datasets))

    def stray(self, same_series):
        """Another patient's image under the Study UID, straight from a scanner."""
        image = dcmread(self.case.files[0])
        image.PatientID, image.PatientName = "STRANGER", "Other^Person"
        image.PatientBirthDate, image.SOPInstanceUID = "19510304", generate_uid()
        if not same_series:
            image.SeriesInstanceUID = generate_uid()
        with receiving(self.ledger) as port:
            storescu(port, written(self.folder / "stray", [image]), calling="SCANNER")

    def report(self):
        """A document that no analysis reads."""
        image = self._as_patient(dcmread(self.case.files[0]))
        title = ("113701", "X-Ray Radiation Dose Report")
        self._forward(self.pacs.put([document_beside(image, BasicTextSRStorage, "SR", title)]))

    def echo(self):
        """The PACS forwards our own results."""
        self._forward([one for one, held in self.pacs.held.items() if _is_ours(held)])

    def draw(self, radius_mm, deleting=False):
        """A further outline, or one in place of those that are deleted with no note."""
        if deleting:
            self.pacs.remove(self._ids("outline"))
        outline = dcmread(self.case.outline(radius_mm, hour=min(next(self._hours), 23)))
        if outline.SOPInstanceUID not in self.pacs.rejected:
            self._standing.pop("sum", None)
            self._forward(self.pacs.put([self._as_patient(outline)]))

    def reject(self, part, code="113037"):
        """The newest outline, the last slice, all images, or the prior's last slice."""
        ids = self._ids(part)
        if datasets := [self.pacs.held[one] for one in (ids if part == "images" else ids[-1:])]:
            for pipeline in {"outline": ["sum"], "prior": ["change"]}.get(part, PIPELINES):
                self._standing.pop(pipeline, None)
            self._forward(self.pacs.put([rejection_note(datasets, code)]))
            self.pacs.obey()

    def correct(self, results_follow, then):
        """Both visits move to another patient, and the PACS forwards the study or a new outline."""
        self.patient_id = f"TOY-{next(_numbers)}"
        moved = {i: one for i, one in self.pacs.held.items() if results_follow or not _is_ours(one)}
        self.pacs.remove(moved)
        self.pacs.put([self._as_patient(deepcopy(dataset)) for dataset in moved.values()])
        self._standing.clear()
        self.push() if then == "study" and self._ids("study") else self.draw(9)

    def expire(self):
        self.settle()
        self.service.run_for(31 * _DAY_S, 4 * _DAY_S)

    def outage(self, length_s):
        self.pacs.stop()
        self.service.after_delivery = lambda: None
        try:
            self.service.run_for(11, length_s / 2, length_s / 2)
        finally:
            self.pacs.start()
            self.service.after_delivery = self.pacs.obey

    def command(self, name, pipeline):
        """As in the monitor, which may refuse it."""
        (study,) = rows(self.ledger, StudyRow, uid=self.case.uid)
        jobs = rows(self.ledger, JobRow, study_id=study.id, pipeline=pipeline)
        job = next((job for job in jobs if job.is_current), None)
        current = job.id if job else 0
        prior_uid = {"this prior": self.prior.uid, "no prior": "1.2.3"}.get(name)
        released = next((job.id for job in jobs if job.release is Release.RELEASED), 0)
        with suppress(InputError):
            if name == "withdraw" and released:
                withdraw(self.ledger, "admin", released, "A test.", unsafe=False)
                self._stopped.add(pipeline)
                self._standing.pop(pipeline, None)
            if prior_uid and job and study.instance_count and pipeline == "change":
                check_chosen_prior(self.ledger, job, prior_uid)
            with self.ledger.write() as tx:
                if name == "ask":
                    commands.ask(tx, "admin", study.id, pipeline)
                    self.asked.add(pipeline)
                elif name == "run now":
                    commands.run_now(tx, "admin", study.id)
                elif name == "retry":
                    commands.retry(tx, "admin", current)
                elif name == "cancel":
                    commands.cancel(tx, "admin", current)
                    self._stopped.add(pipeline)
                elif name == "pause":
                    commands.set_paused(tx, "admin", Pausable.DESTINATION, "pacs", paused=True)
                elif name in PRIOR_CHOICES and pipeline == "change":
                    commands.choose_prior(tx, "admin", current, prior_uid)

    def settle(self):
        """Let every wait end, and check what the PACS then holds."""
        with self.ledger.write() as tx:
            commands.set_paused(tx, "admin", Pausable.DESTINATION, "pacs", paused=False)
        self._run_a_day()
        if self._stopped:  # what an admin stopped stays so until someone asks again
            self.push()
            for pipeline in sorted(self._stopped):
                self.command("retry", pipeline)
            self._stopped.clear()
            self._run_a_day()
        try:
            self._check()
        except AssertionError as error:
            (study,) = rows(self.ledger, StudyRow, uid=self.case.uid)
            events = sorted(rows(self.ledger, EventRow, study_id=study.id), key=lambda e: e.id)
            error.add_note("\n".join(f"{e.job_id} {e.action}: {e.detail}" for e in events))
            raise

    def _run_a_day(self):
        self.service.run_for(11, 70, 2000, 2000, _DAY_S, 2000)

    def _check(self):
        assert not self.pacs.unknown_rejected, "a note names objects that the PACS never got"
        ours = [one for one in self.pacs.held.values() if _is_ours(one) and one.Modality == "SR"]
        assert all(one.StudyInstanceUID == self.case.uid for one in ours), "nobody asked"
        for pipeline in PIPELINES:
            title = load_pipeline(pipeline).title
            reports = [one for one in ours if title in _maker(one)]
            found = [text for one in reports for text in _summaries(one) if text.startswith(MARKER)]
            expected = self._expected(pipeline) if pipeline in self.asked else []
            assert found == expected, f"{pipeline} is not made from what the PACS holds"
            assert len(reports) <= (pipeline in self.asked), f"{pipeline} has too many answers"
            assert all(one.PatientID == self.patient_id for one in reports), "another patient's"
            if expected:
                uid = reports[0].SOPInstanceUID
                assert self._standing.setdefault(pipeline, uid) == uid, f"{pipeline} was replaced"
            elif pipeline in self.asked and self._ids("images"):
                assert any(
                    _is_ours(one) and title in _maker(one) for one in self.pacs.held.values()
                ), f"{pipeline} gave no answer"

    def _expected(self, name):
        """The summary, if any, that the pipeline gives for the PACS's own files."""
        if not self._ids("images"):
            return []
        study, pipeline = self._read("study"), load_pipeline(name)
        request = run.request_on(self.service.settings, study, name, asked=True)
        prior = Prior(self._read("prior"), None) if self._ids("prior") else NoPrior("None.")
        request = replace(request, prior=prior)
        if isinstance(selection := run.select(pipeline, request), Ready):
            with suppress(InputError):
                return [pipeline.run(request, selection.inputs).summary]
        return []

    def _read(self, part):
        shutil.rmtree(folder := self.folder / "held" / part, ignore_errors=True)
        return read_study([written(folder, [self.pacs.held[one] for one in self._ids(part)])])

    def _ids(self, part):
        uid = self.prior.uid if part == "prior" else self.case.uid
        modalities = {"outline": ("RTSTRUCT",), "study": ("CT", "RTSTRUCT", "SR")}.get(
            part, ("CT",)
        )
        ids = [
            one
            for one, held in self.pacs.held.items()
            if held.StudyInstanceUID == uid and held.Modality in modalities and not _is_ours(held)
        ]
        return ids[-1:] if part == "one image" else ids

    def _as_patient(self, dataset):
        dataset.PatientID, dataset.PatientName = self.patient_id, f"Phantom^{self.patient_id}"
        return dataset

    def _forward(self, ids, ae_title="COREAD"):
        if ids:
            with receiving(self.ledger):
                self.pacs.forward(ae_title, ids)


def _is_ours(dataset):
    return is_result_uid(dataset.SOPInstanceUID)


def _maker(result):
    return result.ContributingEquipmentSequence[0].ContributionDescription


def _summaries(report):
    return [item.TextValue for item in find_content_items(report, codes.LN.Summary, recursive=True)]
