"""Self-contained HTML pages about an assessment or a comparison."""

from vicinal.evaluation.report.pages import write_assessment, write_comparison

__all__ = ["write_assessment", "write_comparison"]
