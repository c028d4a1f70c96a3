"""The headings in the message that replaces a compacted history."""

SUMMARY = "[The earlier part of this conversation, summarised]\n"
PLAN = "\n\n[Your todo list, word for word]\n"
REQUEST = "\n\n[The user's latest request, word for word]\n"
STEERING = "\n\n[The user added, word for word]\n"
