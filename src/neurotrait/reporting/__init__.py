"""The offline page of a cohort, a study or a plan, made from its folder alone.

`kinds` lists the kinds of page. Each has a module that gives its answer and the content of its
template, and `page` puts them together.
"""

from neurotrait.reporting.page import add_report, answer, write_overview, write_report

__all__ = ["add_report", "answer", "write_overview", "write_report"]
