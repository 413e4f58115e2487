"""One offline page, made from a study's folder alone."""

from neurotrait.reporting.page import add_report, answer, write_overview, write_report

__all__ = ["add_report", "answer", "write_overview", "write_report"]
