"""Mends a failing check by search: it ranks the lines, tries changes in a copy, and keeps one."""
