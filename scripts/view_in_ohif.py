"""Opens each pipeline's results from Orthanc in the OHIF viewer, and saves what it shows.

    .venv/bin/python -m scripts.view_in_ohif OUT [CASE...]

A case is a pipeline's name for its phantom, `thigh` for the real study, `refusal`, or `skin-table`
for skin lesions without photographs. It needs npm and the test tools. It exits with 1 if a result
does not load or the viewer throws an error. The pictures are for a person to judge.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Error, sync_playwright
from pydicom import dcmread

from node.results.wording import RESEARCH_NOTICE
from pipelines.imaging.reading import read_studies
from pipelines.regions.concepts import MEASUREMENT_REPORT
from pipelines.registry import load_pipeline, pipeline_names
from pipelines.skin.phantom import draw_capture
from pipelines.skin.vocabulary import MEASURES
from pipelines.tables import write_table
from testbed import DATA
from testbed.cli import coread
from testbed.orthanc import Orthanc
from testbed.service import Service

OHIF = "@ohif/app@3.12.10"
BROWSER_FLAGS = (
    *("--enable-unsafe-swiftshader", "--use-angle=swiftshader", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
DISPLAY_SET = "uid => services.displaySetService.getDisplaySetsForSeries(uid)[0]"
# Whether the viewport has drawn one of `images`, if asked with part of a segment on it.
IS_DRAWN = """({images, segment}) => {
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport('default');
    if (viewport?.viewportStatus !== 'rendered') return false;
    const shown = viewport.getActors().map(actor => actor.referencedId ?? '');
    if (!shown.some(id => images.some(uid => id.includes(`/instances/${uid}/`)))) return false;
    return !segment || shown.filter(id => id.startsWith('derived:'))
        .some(id => cornerstone.cache.getImage(id)?.getPixelData().some(Boolean));
}"""
# OHIF may paint a report's image before it has listed the report's regions for that viewport, and
# then paints no outline until a reader scrolls. So each look asks for another paint.
IS_OUTLINED = """() => {
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport('default');
    if (viewport?.viewportStatus !== 'rendered') return false;
    if (viewport.element.querySelector('svg text')) return true;
    viewport.render();
    return false;
}"""
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def fetch_ohif(folder):
    packing = ["npm", "pack", "--silent", OHIF]
    archive = subprocess.check_output(packing, cwd=folder, text=True).strip()
    with tarfile.open(folder / archive) as package:
        package.extractall(folder, filter="data")
    source = {
        "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
        "sourceName": "orthanc",
        "configuration": {
            **dict.fromkeys(("qidoRoot", "wadoRoot", "wadoUriRoot"), "/dicom-web"),
            **dict.fromkeys(("imageRendering", "thumbnailRendering"), "wadors"),
            "enableStudyLazyLoad": True,
            "omitQuotationForMultipartRequest": True,
            "bulkDataURI": {"enabled": True},
        },
    }
    config = {
        "routerBasename": "/",
        "extensions": [],
        "modes": [],
        "investigationalUseDialog": {"option": "never"},
        "disableConfirmationPrompts": True,
        "defaultDataSourceName": "orthanc",
        "dataSources": [source],
    }
    (folder / "package/dist/app-config.js").write_text(f"window.config = {json.dumps(config)};")
    return folder / "package/dist"


@contextmanager
def viewer_beside(pacs, app):
    """Serves the viewer and Orthanc's DICOMweb from one origin, and gives its URL."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/dicom-web"):
                if not Path(self.translate_path(self.path)).is_file():
                    self.path = "/index.html"
                return super().do_GET()
            headers = {name: self.headers[name] for name in ("Accept", "Host")}
            answer = pacs.http.get(self.path, headers=headers)
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers.get("Content-Type", "text/plain"))
            self.end_headers()
            self.wfile.write(answer.content)

        def handle(self):
            with suppress(ConnectionError):  # a page that closes drops its requests
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=app)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write_case(case, folder):
    """The pipeline to ask for, and the folder of the case's studies."""
    if case == "thigh":
        return "alt", DATA / "sarcoma-thigh"
    folder.mkdir()
    if case == "skin-table":
        lesions, _, _ = draw_capture(1, 20)
        rows = (
            [name, *values]
            for name, values in zip(lesions.ids, lesions.measures.tolist(), strict=True)
        )
        write_table(folder / "lesions.csv", ["isic_id", *(m.columns[0] for m in MEASURES)], rows)
        coread("import", "skin", folder / "lesions.csv", "--out", folder / "dicom")
        return "skin", folder / "dicom"
    if case == "refusal":  # photographs that are not declared total-body tiles
        load_pipeline("skin").write_phantom(folder, 2)
        (folder / "lesions.dcm").unlink()
        for path in folder.glob("*.dcm"):
            photograph = dcmread(path)
            photograph.ImageType = ["ORIGINAL", "PRIMARY"]
            photograph.save_as(path)
        return "skin", folder
    load_pipeline(case).write_phantom(folder, 1)
    return case, folder


def analysed_study(pipeline, source, pacs, service):
    """Stores studies in Orthanc, asks from there for the last one's analysis, and gives its UID."""
    for study in read_studies([source]):
        ids = pacs.store(*(instance.path for instance in study.instances))
    title = service.settings.ae_title_of(pipeline)
    pacs.know(title, service.port)
    pacs.forward(title, ids)
    service.settled(study.uid)
    return study.uid


def show(page, series):
    """Opens a series as a reader would, and waits until it is drawn."""
    first = series[0]
    found = page.wait_for_function(
        f"{DISPLAY_SET}?.displaySetInstanceUID", arg=first.SeriesInstanceUID
    )
    page.locator(f"#thumbnail-{found.json_value()}").dblclick(force=True)
    if first.Modality == "SEG":
        show_first_segment(page, first)
    elif first.Modality == "OT":
        wait_until_drawn(page, images=[one.SOPInstanceUID for one in series])
    elif first.ConceptNameCodeSequence[0].CodeValue == MEASUREMENT_REPORT.value:
        page.wait_for_function(IS_OUTLINED, polling=500)
    else:
        page.get_by_text(RESEARCH_NOTICE).wait_for()
    page.evaluate(TWO_FRAMES)


def show_first_segment(page, seg):
    images = [one.value for one in seg.iterall() if one.keyword == "ReferencedSOPInstanceUID"]
    page.wait_for_function(f"{DISPLAY_SET}.isLoaded", arg=seg.SeriesInstanceUID)
    page.evaluate("services.cineService.setIsCineEnabled(false)")  # the key image turned it on
    page.locator('[data-cy="panelSegmentation-btn"]').dispatch_event("click")
    wait_until_drawn(page, images=images)
    # A click on a segment jumps to its centre.
    row = page.locator('[data-cy="data-row"]', has_text=seg.SegmentSequence[0].SegmentLabel)
    row.first.click()
    page.mouse.move(0, 0)
    wait_until_drawn(page, images=images, segment=True)
    page.get_by_text("Compute Largest Bidirectional").wait_for(state="hidden")  # the row's tooltip


def wait_until_drawn(page, **what):
    page.wait_for_function(IS_DRAWN, arg=what, polling=250)


def photograph(context, url, pacs, study_uid, stem):
    """Saves a picture of each series of the result, and gives what went wrong."""
    series = {}
    for one in pacs.datasets(StudyInstanceUID=study_uid, SeriesDescription="AI RESEARCH*"):
        series.setdefault((one.Modality, one.SeriesNumber), []).append(one)
    # The key image comes after the report, to show that the report left the study usable.
    order = [key for kind in ("SR", "OT", "SEG") for key in sorted(series) if key[0] == kind]
    errors = [] if order else ["no result reached Orthanc"]
    with context.new_page() as page:
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(f"{url}/viewer?StudyInstanceUIDs={study_uid}")
        page.wait_for_selector("canvas")
        for modality, number in order:
            try:
                show(page, series[modality, number])
            except Error as error:
                errors.append(f"{modality} {number} did not load: {error.message.splitlines()[0]}")
            page.screenshot(path=f"{stem}-{number}-{modality.lower()}.png")
            # OHIF catches most errors, and shows a notice instead.
            errors += page.locator("[data-sonner-toast]", has_text="went wrong").all_inner_texts()
    return errors


def new_context(browser):
    context = browser.new_context(viewport={"width": 1500, "height": 950}, service_workers="block")
    context.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
    context.set_default_timeout(90_000)
    return context


def main(out, cases):
    out.mkdir(parents=True, exist_ok=True)
    failed = False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (
            Orthanc(folder / "orthanc") as pacs,
            Service(folder / "service", send_to=pacs.address) as service,
            viewer_beside(pacs, fetch_ohif(folder)) as url,
            sync_playwright() as playwright,
        ):
            program = shutil.which("chromium")
            browser = playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)
            context = new_context(browser)
            for case in cases:
                study_uid = analysed_study(*write_case(case, folder / case), pacs, service)
                errors = photograph(context, url, pacs, study_uid, out / case)
                print(f"{case}: {'; '.join(errors) or 'no error'}", flush=True)
                failed |= bool(errors)
    return int(failed)


if __name__ == "__main__":
    every_case = ["thigh", *pipeline_names(), "refusal", "skin-table"]
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:] or every_case))
