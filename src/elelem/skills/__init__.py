"""Agent Skills: names in the prompt, and each body on demand."""
