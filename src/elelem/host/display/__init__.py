"""What every Output shares: tables, live rows, the wording of events, events as JSON."""
