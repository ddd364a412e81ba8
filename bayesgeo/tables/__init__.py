"""Reading and writing the tables that people save."""
