"""The programs and processes that an agent starts."""
