"""What Outputs and verbs share: tables, live rows, the wording of events, and stderr."""
