"""All the SQL: what is kept in state.db."""
