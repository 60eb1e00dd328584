"""The message catalog and the theme that an agency can override."""
