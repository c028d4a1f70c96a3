"""AgentLang programs, run with a Host's models, tools and terminal."""
