"""The routes. A plugin's routes are public unless they say otherwise, so each demands a login and access to its DAG."""

from importlib.metadata import distribution
from importlib.resources import files
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag, requires_authenticated
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse, Response

from tfr_ops.airflow.pages import configured
from tfr_ops.airflow.pages.changes import comparison, version_row
from tfr_ops.airflow.pages.chart_data import chart_data
from tfr_ops.airflow.pages.months import months
from tfr_ops.airflow.pages.overview import Overview
from tfr_ops.airflow.pages.rendering import HEADERS, airflow_root, page
from tfr_ops.catalog import WHOLE, Catalog, Verdict
from tfr_ops.catalog.decisions import standing
from tfr_ops.catalog.shown import shown_key
from tfr_ops.errors import TfrOpsError, UsageError, require_known
from tfr_ops.profiles.timeline import natural_key
from tfr_ops.report.outcome import without_outcome
from tfr_ops.storage import NotFound, fetch_ahead
from tfr_ops.wording import accept_command

_ON_THE_LIST = 21
_ON_A_PAGE = 92
_VERSIONS = 25
_ROWS = 25
_CARDS = 12
_NAMES_OFFERED = 400
_LATEST_CHANGES = 3
_KEY = r"^\w[\w.-]*$"
Offset = Annotated[int, Query(ge=0)]

app = FastAPI(openapi_url=None, dependencies=[Depends(requires_authenticated())])
_may_read_runs = requires_access_dag("GET", DagAccessEntity.RUN)
_of_a_dag = APIRouter(prefix="/{dag_id}", dependencies=[Depends(_may_read_runs)])


@app.exception_handler(TfrOpsError)
def _explain(request: Request, error: TfrOpsError) -> Response:
    return page(request, "message.html", 404 if isinstance(error, UsageError | NotFound) else 502, message=str(error))


@app.exception_handler(RequestValidationError)
def _explain_address(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return page(request, "message.html", 422, message=f"This address is invalid. {first['loc'][-1]}: {first['msg']}.")


@app.exception_handler(HTTPException)
async def _refuse(request: Request, error: HTTPException) -> Response:
    """A browser is sent to the login and back. A script gets the status."""
    if "text/html" not in request.headers.get("accept", ""):
        return await http_exception_handler(request, error)
    if error.status_code == 401 or error.detail == "Invalid JWT token":
        back = f"{request.url.path}?{request.url.query}" if request.url.query else request.url.path
        return RedirectResponse(f"{airflow_root(request)}/api/v2/auth/login?{urlencode({'next': back})}")
    message = "You may not read the runs of this DAG." if error.status_code == 403 else error.detail
    return page(request, "message.html", error.status_code, message=message, name=None)


@app.get("/~/{asset}")  # No DAG's id has a tilde.
def asset(asset: Literal["pages.css", "pages.js", "theme.js", "charts.js", "plotly.js"]) -> Response:
    if asset == "plotly.js":  # Its address names its release.
        path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        return FileResponse(str(path), headers={"Cache-Control": "private, max-age=31536000, immutable"})
    return FileResponse(str(files(__package__) / "assets" / asset), headers={"Cache-Control": "private, max-age=60"})


@app.get("/")
def datasets(request: Request, user: GetUserDep) -> Response:
    def summary(dag_id: str) -> tuple[str, Any] | None:
        try:
            requires_access_dag("GET", DagAccessEntity.RUN, dag_id)(request, user)
            overview = configured.overview_of(dag_id)
            return dag_id, (overview, overview.entries(_ON_THE_LIST), overview.open_entries())
        except HTTPException:
            return None
        except TfrOpsError as error:  # One store that fails must not hide the others.
            return dag_id, str(error)

    allowed = get_auth_manager().get_authorized_dag_ids(user=user)
    shown = [dag_id for dag_id in configured.dag_ids() if dag_id in allowed]
    return page(request, "datasets.html", datasets=list(filter(None, fetch_ahead(summary, shown, ahead=4))))


def _paging(overview: Overview, before: str | None) -> dict[str, Any]:
    names = overview.names_before(before)
    return {"before": before, "earlier": names[-_ON_A_PAGE] if len(names) > _ON_A_PAGE else None}


@_of_a_dag.get("/")
def dataset(request: Request, dag_id: str, before: str | None = None) -> Response:
    overview = configured.overview_of(dag_id)
    entries = overview.entries(_ON_A_PAGE, before)
    shown: dict[str, Any] = {"entries": entries, "months": months(entries), "open": overview.open_entries()}
    changes = [version_row(version, overview.runs) for version in overview.versions(_LATEST_CHANGES)]
    return page(request, "dataset.html", data=overview, changes=changes, **shown, **_paging(overview, before))


@_of_a_dag.get("/features")
def features(request: Request, dag_id: str, feature: str | None = None, before: str | None = None) -> Response:
    overview = configured.overview_of(dag_id)
    entries = overview.entries(_ON_A_PAGE, before)
    known = overview.latest.contract.features if overview.latest else {}
    require_known(overview.catalog.uri, "feature", feature, known)
    # The last finding on a feature, or its last error, marks it.
    findings = [finding for entry in entries for finding in entry.findings if finding.feature in known]
    findings.sort(key=lambda finding: finding.severity == "error")
    marks = {finding.feature: finding.severity for finding in findings}
    if not feature:
        feature = findings[-1].feature if findings else next(iter(known), None)
    about = [(entry, finding) for entry in entries[::-1] for finding in entry.findings if finding.feature == feature]
    shown: dict[str, Any] = {"features": known, "feature": feature, "marks": marks, "findings": about}
    return page(request, "features.html", **shown, **_paging(overview, before))


@_of_a_dag.get("/charts")
def charts(dag_id: str, feature: str | None = None, before: str | None = None) -> Response:
    overview = configured.overview_of(dag_id)
    return JSONResponse(chart_data(overview, overview.entries(_ON_A_PAGE, before), feature), headers=HEADERS)


@_of_a_dag.get("/versions")
def versions(request: Request, dag_id: str, before: Annotated[int | None, Query(ge=1)] = None) -> Response:
    overview = configured.overview_of(dag_id)
    rows = [version_row(version, overview.runs) for version in overview.versions(_VERSIONS, before)]
    earlier = rows[-1].version.version if len(rows) == _VERSIONS and rows[-1].version.version > 1 else None
    shown: dict[str, Any] = {"rows": rows, "tags": overview.catalog.tags(), "before": before, "earlier": earlier}
    return page(request, "versions.html", latest=overview.latest, **shown)


@_of_a_dag.get("/compare")
def compare(request: Request, dag_id: str, old: str = "", new: str = "") -> Response:
    catalog = configured.catalog_of(dag_id)
    later = catalog.version(new.strip() or None)
    earlier = catalog.version(old.strip() or max(later.version - 1, 1))
    return page(request, "compare.html", found=comparison(catalog, earlier, later))


@_of_a_dag.get("/records")
def records(
    request: Request,
    dag_id: str,
    partition: str = "",
    version: str = "",
    verdict: Annotated[str | None, Query(pattern=_KEY)] = None,
    split: str = "",
    start: Offset = 0,
    bad: Offset = 0,
) -> Response:
    """The records of a partition in a version, or of a verdict's build, which may be blocked."""
    from tfr_ops.report.browsing import quarantined, shown_records

    catalog = configured.catalog_of(dag_id)
    chosen = catalog.latest() if verdict and not version else catalog.version(version.strip() or None)
    names = list(chosen.partitions) if chosen else []
    if verdict is None:
        assert chosen is not None
        partition = partition.strip() or max(names, key=natural_key, default=WHOLE)
        require_known(f"Version {chosen.version}", "partition", partition, names)
    judged = _verdict(catalog, verdict or (chosen.partitions[partition].verdict if chosen else ""))
    manifest = catalog.manifest(judged.build, judged.manifest_sha256)
    if split not in manifest.splits:
        split = max(manifest.splits, key=lambda name: manifest.splits[name], default="")
    has_media = any(feature.is_media for feature in manifest.contract.features.values())
    count = _CARDS if has_media else _ROWS
    return page(
        request,
        "records.html",
        manifest=manifest,
        verdict=judged,
        standing=standing(catalog, chosen, judged),
        version=chosen.version if chosen else "",
        names=names[-_NAMES_OFFERED:],
        query={"verdict": judged.key, "version": version, "split": split, "start": start, "bad": bad},
        count=count,
        has_media=has_media,
        records=shown_records(catalog.store, manifest, split, start, count),
        rejects=quarantined(catalog.store, manifest, bad, count),
    )


@_of_a_dag.get("/report")
def run_report(request: Request, dag_id: str, run_id: str) -> Response:
    configured.catalog_of(dag_id)  # It raises for a DAG that is not ours.
    if verdict := configured.verdict_of(dag_id, run_id):
        return report(request, dag_id, verdict)
    raise UsageError("This run has no report. It has not reached a verdict, or it is a rebuild.")


@_of_a_dag.get("/reports/{verdict}")
def report(request: Request, dag_id: str, verdict: Annotated[str, Path(pattern=_KEY)]) -> Response:
    catalog = configured.catalog_of(dag_id)
    judged = _verdict(catalog, verdict)
    stored = without_outcome(catalog.store.read(Catalog.verdict_key(verdict, "report.html")))
    return page(
        request,
        "report.html",
        verdict=judged,
        standing=standing(catalog, catalog.latest(), judged),
        run=configured.run_of(dag_id, verdict),
        stored=stored.decode(errors="replace"),
        accept=accept_command(catalog.uri, judged.partition, judged.key),
        shown=shown_key(judged.key, judged.findings),
    )


def _verdict(catalog: Catalog, key: str) -> Verdict:
    if verdict := catalog.find_verdict(key):
        return verdict
    rejection = catalog.rejection(key.partition(".")[0])
    decision = (
        f" {rejection.partition or 'The build'} was rejected by {rejection.who}: {rejection.why}" if rejection else ""
    )
    raise UsageError(f"There is no such report. `tfr-ops gc` may have removed it.{decision}")


app.include_router(_of_a_dag)
