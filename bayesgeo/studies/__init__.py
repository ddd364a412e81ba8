"""Study files, running them, and their reports."""
