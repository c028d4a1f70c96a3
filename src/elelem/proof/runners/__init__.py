"""Gets results test by test out of a check, whatever script or tool stands before the runner.

The command is never rewritten. Each module here has `prepare(probe)`, which sets up the
command's environment so that its runner will report, and `read(probe)`, which gives the reports.
"""
