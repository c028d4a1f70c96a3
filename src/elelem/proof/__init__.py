"""Run the user's check, and judge a change by it."""

CHECK_TIMEOUT = 900.0  # seconds, unless the setting `check_timeout` says otherwise
