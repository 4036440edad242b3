"""The PostgreSQL extension: the C aggregate, the table functions and their installer."""
