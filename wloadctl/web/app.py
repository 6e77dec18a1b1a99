"""The API and the pages as one application."""

from starlette.types import ASGIApp

from wloadctl.api.app import create_app
from wloadctl.api.callers import ApiContext
from wloadctl.api.sessions import Sessions
from wloadctl.config.web import Web
from wloadctl.daemon.service import Service
from wloadctl.web import (
    backfill_forms,
    bulk_forms,
    date_pages,
    log_pages,
    plan_forms,
    plan_pages,
    run_forms,
    run_pages,
    signin,
    single_sign_on,
    site_forms,
    site_pages,
    static_files,
)
from wloadctl.web.forms import Forms
from wloadctl.web.sharing import SharedPages


def create_monitor(service: Service, web: Web) -> ASGIApp:
    context = ApiContext(service, Sessions(service.context.home.path, web))
    shared = SharedPages(service.driver)
    forms = Forms(
        [form for each in (run_forms, bulk_forms, plan_forms, backfill_forms, site_forms) for form in each.FORMS],
        shared.expire,
    )
    modules = static_files, signin, single_sign_on, site_pages, run_pages, log_pages, plan_pages, date_pages
    app = create_app(context, web, [*(each.router for each in modules), forms.router], signin.refusal_page)
    app.state.shared_pages = shared
    return app
