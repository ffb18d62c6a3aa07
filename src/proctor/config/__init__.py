"""What users write, as pydantic models: the settings, the suite, references and scorer specs."""
