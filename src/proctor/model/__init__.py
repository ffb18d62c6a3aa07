"""Plain records. Nothing here imports the rest of Proctor."""
