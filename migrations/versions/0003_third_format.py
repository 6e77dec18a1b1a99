"""The third format. It only adds columns."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("doubt", sa.Text))
    op.add_column("arrivals", sa.Column("due_at", sa.Double))
