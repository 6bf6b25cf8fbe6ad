"""The app as a process: its pages, and the plain requests for uploads, dots and files."""

import html
import re
import secrets
import shutil
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import Annotated

import msgspec
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from nicegui import ui
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect

from netwhy.app import studies
from netwhy.app.drawing import Box, map_view
from netwhy.app.explore import Explorer
from netwhy.app.frame import TEMPLATES, address, cell_text, page_frame, shown_errors
from netwhy.app.guard import Guard
from netwhy.app.home import home
from netwhy.app.jobs import Jobs
from netwhy.app.rows import Selection, open_rows
from netwhy.app.setup import Setup
from netwhy.app.studies import Shelf, Study
from netwhy.errors import NetwhyError
from netwhy.files import replacing, write_text
from netwhy.tables import write_csv

MOST_BYTES, MOST_FILES = 5 * 10**9, 2000  # uploaded to one study
SPARE_BYTES = 10**9  # that an upload leaves free on the disk
_ICON = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><circle cx="8" cy="8" r="7" fill="#c9510c"/></svg>'
routes = APIRouter()


def serve(data: Path, port: int, *, browser: bool, say: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT."""
    try:
        data.expanduser().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise NetwhyError(f"Cannot keep studies in {data}: {error.strerror}. Choose another --data.") from error
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise NetwhyError(f"Cannot listen on port {port}: {error.strerror}. --port 0 takes a free one.") from error
    data, port, token = data.expanduser().resolve(), listener.getsockname()[1], secrets.token_urlsafe(24)
    link = f"http://127.0.0.1:{port}/?token={token}"
    config = uvicorn.Config(
        Guard(_app(data), port, token), log_level="warning", proxy_headers=False, timeout_graceful_shutdown=3
    )
    say(f"Open {link}\nStudies are kept in {data}. Ctrl+C stops the app.")
    if browser:
        # By way of a private file: other users of this machine can read a command's arguments.
        write_text(data / ".open.html", f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">', mode=0o600)
        threading.Thread(target=webbrowser.open, args=[(data / ".open.html").as_uri()], daemon=True).start()
    with listener:
        uvicorn.Server(config).run([listener])


def _app(data: Path) -> FastAPI:
    app, jobs = FastAPI(openapi_url=None), Jobs()
    app.state.data = data
    app.include_router(routes)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_exception_handler(NetwhyError, lambda _, error: PlainTextResponse(str(error), 400))

    @ui.page("/")
    def studies_page() -> None:
        with page_frame(), shown_errors():
            home(data, jobs)

    @ui.page("/study/{name}/setup")
    def setup_page(name: str) -> None:
        with page_frame(name), shown_errors():
            Setup(Study.named(data, name), jobs)

    @ui.page("/study/{name}")
    def study_page(name: str, request: Request) -> None:
        with page_frame(name), shown_errors():
            study = Study.named(data, name)
            if study.has_results:
                Explorer(study, jobs, Selection.of(request.query_params))
            else:
                ui.navigate.to(address(study, "setup"))

    ui.run_with(
        app,
        favicon=_ICON,
        dark=None,
        language="en-GB",
        tailwind=False,
        gzip_middleware_factory=None,
        show_welcome_message=False,
        reconnect_timeout=30,
    )
    return app


def _study(name: str, request: Request) -> Study:
    return Study.named(request.app.state.data, name)


def _selection(request: Request) -> Selection:
    return Selection.of(request.query_params)


Named = Annotated[Study, Depends(_study)]
Selected = Annotated[Selection, Depends(_selection)]


@routes.post("/studies")
def create(title: str, request: Request) -> Response:
    stem = re.sub(r"(\.[A-Za-z]\w*)+$", "", PurePosixPath(title).name)  # the dots of a date are no suffixes
    study = Study.create(request.app.state.data, stem, studies.Request())
    return PlainTextResponse(address(study))


@routes.put("/study/{name}/{shelf}/{file:path}")
async def upload(study: Named, shelf: Shelf, file: str, request: Request) -> Response:
    place = study.place_for(shelf, file)
    kept = [path for folder in ("input", "joined") for path in study.files(folder) if path != place]
    room = min(MOST_BYTES - sum(path.stat().st_size for path in kept), shutil.disk_usage(study.data).free - SPARE_BYTES)
    size = request.headers.get("content-length", "")
    if not size.isdigit():
        return PlainTextResponse("An upload must state its length.", 411)
    if int(size) > room or len(kept) >= MOST_FILES:
        limits = f"A study takes {MOST_FILES:,} files and {MOST_BYTES // 10**9} GB, while the disk has room."
        return PlainTextResponse(f"{file} does not fit. {limits} `netwhy diagnose` reads files where they are.", 413)
    try:
        with replacing(place) as draft, draft.open("wb") as written:
            async for chunk in request.stream():
                written.write(chunk)
    except ClientDisconnect:
        return PlainTextResponse("The upload was cut off.", 400)
    return Response(status_code=204)


@routes.get("/study/{name}/dots")
def dots(study: Named, selection: Selected, window: str | None = None) -> Response:
    report = study.results()
    rows = open_rows(study, report.summary, selection.section)
    try:
        box = msgspec.json.decode(window, type=Box) if window else None
    except msgspec.DecodeError as error:
        raise NetwhyError("A window is [south, west, north, east].") from error
    view = map_view(rows, report.scenes[selection.section - 1], selection, box)
    return Response(msgspec.json.encode(view), media_type="application/json")


@routes.get("/study/{name}/row/{at}")
def row(study: Named, at: int, selection: Selected) -> Response:
    rows = open_rows(study, study.results().summary, selection.section)
    if not 0 <= at < len(rows.frame):
        raise NetwhyError("There is no such row. Load the page again.")
    values = {name: rows.frame[name][at] for name in rows.names}
    texts = {name: cell_text(name, value) for name, value in values.items() if value is not None}
    return HTMLResponse(TEMPLATES.render("row.html", texts=texts, labels=rows.labels(at), selection=selection))


@routes.get("/study/{name}/rows.csv")
def export(study: Named, selection: Selected) -> Response:
    rows = open_rows(study, study.results().summary, selection.section)
    with NamedTemporaryFile(prefix=".export-", dir=study.path(), delete=False) as scratch:
        file = Path(scratch.name)
    write_csv([rows.frame.filter(rows.chosen(selection))], file)
    name = f"{study.name}{f'-cause-{selection.cause}' if selection.cause else ''}-rows.csv"
    return FileResponse(file, media_type="text/csv", filename=name, background=BackgroundTask(file.unlink))


@routes.get("/study/{name}/report.html")
def report(study: Named) -> Response:
    return HTMLResponse(study.report().html())
