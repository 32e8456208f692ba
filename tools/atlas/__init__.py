"""Judge the installed libraries' public samplers, and write docs/atlas.md."""
