"""The API and the pages as one application."""

from starlette.types import ASGIApp

from wloadctl.api.app import create_app
from wloadctl.api.callers import ApiContext
from wloadctl.api.sessions import Sessions
from wloadctl.config.web import Web
from wloadctl.daemon.service import Service
from wloadctl.web import actions, frame, pages, signin


def create_monitor(service: Service, web: Web) -> ASGIApp:
    context = ApiContext(service, Sessions(service.context.home.path, web))
    routers = [frame.create_router(service.driver), signin.router, pages.router, actions.router]
    return create_app(context, web, routers, signin.refusal_page)
