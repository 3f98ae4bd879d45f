"""Point-in-time training data from event logs. The work is done by the `backfold` program that comes with this."""

from ._commands import audit, build, diff
from ._matrix import Matrix
from ._process import BackfoldError, BackfoldWarning
from ._reports import AuditReport, DiffReport

__all__ = ["AuditReport", "BackfoldError", "BackfoldWarning", "DiffReport", "Matrix", "audit", "build", "diff"]
