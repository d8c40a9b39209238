"""Findings as tables, figures, one self-contained page and MLflow runs."""
