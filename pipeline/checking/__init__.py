"""Hold audio, geometry and labels against one another. docs/check.md gives the method."""
