"""A result to people: terminal, HTML and Markdown."""
