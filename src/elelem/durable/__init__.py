"""DBOS, its database and locks that end with their holder. It knows no AgentLang."""
