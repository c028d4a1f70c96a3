"""Invoices for a small tea shop."""
