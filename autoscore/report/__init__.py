"""Results for a reader: pages, tables and the methods in words."""
