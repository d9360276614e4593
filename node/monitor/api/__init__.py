"""The JSON API. The pages' buttons call it too, so a script can do whatever a person can."""

from node.monitor.api import access, jobs, models, service, studies

__all__ = ["ROUTERS"]

ROUTERS = [module.router for module in (service, studies, jobs, models, access)]
