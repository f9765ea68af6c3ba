"""The sentences, tables and pages for a run, for two runs and for the kernel benchmark."""
