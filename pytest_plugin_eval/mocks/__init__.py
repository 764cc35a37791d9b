"""Answers to MCP calls: templates, guards, agent mocks and recordings."""
