"""A label that tells a slide from the others of its case, and case ids without padding."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("slide_label", sa.Text(), nullable=False, server_default=""))
    op.execute("UPDATE jobs SET case_id = trim(case_id)")
