"""Workflow runs that store each step, and so survive their process."""
