"""The API and the pages as one application."""

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp

from wloadctl.api.app import create_app
from wloadctl.api.callers import Door
from wloadctl.api.sessions import Sessions, session_key
from wloadctl.config.web import Web
from wloadctl.daemon.service import Service


def create_monitor(service: Service, web: Web) -> ASGIApp:
    door = Door(service, Sessions(session_key(service.desk.home.path / "session.key"), web))
    return create_app(door, web, [], lambda request, status, text: PlainTextResponse(text, status))
