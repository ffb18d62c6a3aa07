"""What scorers, fixtures and mocks read beside their source: values, files and environment variables."""
