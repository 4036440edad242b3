"""Tables, SQL and files made from fitted models."""
