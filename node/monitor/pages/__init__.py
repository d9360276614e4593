"""The server-rendered pages. They only read: their buttons call the API."""

from node.monitor.pages import access, models, service, sso, studies

__all__ = ["ROUTERS"]

ROUTERS = [module.router for module in (service, studies, models, access, sso)]
