"""Trial tables and other tables: reading them as people save them, checking, writing and generating them."""
