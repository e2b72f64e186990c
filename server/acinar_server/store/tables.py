"""The tables. Each change to them needs a file in migrations/versions. Times are seconds since 1970."""

from enum import StrEnum

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


metadata = MetaData()

# One row, which ties the database to its data folder.
identity = Table("identity", metadata, Column("store_id", Text, primary_key=True))

tokens = Table(
    "tokens",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_s", Double, nullable=False),
    Column("revoked_s", Double),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("number", BigInteger, nullable=False, unique=True),  # the order of arrival
    Column("submitter", Text, nullable=False),
    Column("idempotency_key", Text),
    Column("content_sha256", Text, nullable=False),
    Column("slide_key", Text, nullable=False, index=True),  # shared by jobs on one slide, which a case counts once
    Column("is_dicom", Boolean, nullable=False),
    Column("case_id", Text, nullable=False, index=True),
    Column("specimen", Text, nullable=False),
    Column("guideline", Text, nullable=False),
    Column("mpp", Double),
    Column("state", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False, default=0),
    Column("task_id", Text, unique=True),  # the one queued task that may work on it; null once it has ended
    Column("starts", Integer, nullable=False, default=0),  # tries whose end was never recorded
    Column("crashes", Integer, nullable=False, default=0),
    Column("waits", Integer, nullable=False, default=0),
    Column("waiting_since_s", Double),
    Column("problem", Text, nullable=False, default=""),
    Column("created_s", Double, nullable=False),
    Column("finished_s", Double, index=True),
    UniqueConstraint("submitter", "idempotency_key", name="one_job_a_key"),
)

# The database refuses to update a row.
results = Table(
    "results",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("folder", Text, nullable=False),
    Column("sha256", Text, nullable=False),  # over the folder's files
    Column("model_sha256", Text, nullable=False),
    Column("grade_group", Integer),
    Column("cancer_probability", Double),
    Column("flagged", Boolean, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("archive", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("task_id", Text, unique=True),
    Column("waits", Integer, nullable=False, default=0),
    Column("problem", Text, nullable=False, default=""),
    Column("since_s", Double, nullable=False),
)

workers = Table("workers", metadata, Column("id", Text, primary_key=True), Column("seen_s", Double, nullable=False))

# The database refuses to update or delete a row.
audit = Table(
    "audit",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("time", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("seal", Text, nullable=False),
)
