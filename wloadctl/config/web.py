"""The [web] table."""

from wloadctl.config.table import Table


class Web(Table):
    listen: str
