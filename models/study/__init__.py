"""Many runs from one plan, and their tables, figures and report. See docs/how-to/study.md."""
